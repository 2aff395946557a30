#include "trace.h"

#include "operands.h"

namespace tilejit {
namespace dsl {
namespace {

using ir::Input;

ir::Value* declare_view(ir::Builder& b, int position, const ArgumentType& type) {
  ir::Function& function = b.function;
  ir::Values parts = {function.add_input({Input::Kind::pointer, position},
                                         {type.dtype, {}, ir::Type::Kind::pointer})};
  for (int axis = 0; axis < type.rank; ++axis)
    parts.push_back(function.add_input({Input::Kind::extent, position, axis}, {type.extent_type}));
  for (int axis = 0; axis < type.rank; ++axis)
    parts.push_back(function.add_input({Input::Kind::stride, position, axis}, {type.stride_type}));
  return b.value(ir::Opcode::make_tensor_view,
                 {type.dtype, ir::Dims(type.rank, -1), ir::Type::Kind::tensor_view}, parts,
                 ir::Parameter{position});
}

/// A view with no elements, which holds the types of the list's tensors.
ir::Value* declare_list(ir::Builder& b, int position, const ArgumentType& type) {
  ir::Values parts = {b.function.add_input({Input::Kind::pointer, position},
                                           {type.dtype, {}, ir::Type::Kind::pointer})};
  b.function.add_input({Input::Kind::extent, position}, {i32});
  b.function.add_input({Input::Kind::table, position}, {i64});
  for (const DType dtype : {type.extent_type, type.stride_type})
    for (int axis = 0; axis < type.rank; ++axis) parts.push_back(b.integer(dtype, 0));
  return b.value(ir::Opcode::make_tensor_view,
                 {type.dtype, ir::Dims(type.rank, -1), ir::Type::Kind::tensor_view}, parts,
                 ir::Parameter{position});
}

ir::Value* declare(ir::Builder& b, int position, const ArgumentType& type) {
  switch (type.kind) {
  case detail::Parameter::Kind::view: return declare_view(b, position, type);
  case detail::Parameter::Kind::list: return declare_list(b, position, type);
  case detail::Parameter::Kind::scalar:
    return b.function.add_input({Input::Kind::scalar, position}, {type.dtype});
  default: return b.constant(type.dtype, type.constant);
  }
}

} // namespace

std::unique_ptr<ir::Function> trace(const std::string& name, Location at,
                                    const std::function<void()>& body, const Signature& signature) {
  auto function = std::make_unique<ir::Function>(name, at);
  Tracer tracer(*function);
  ir::Builder b = tracer.builder(at);
  for (const ArgumentType& type : signature.arguments)
    tracer.parameters.push_back(declare(b, count_of(tracer.parameters), type));
  for (int axis = 0; axis < 3; ++axis)
    function->add_input({Input::Kind::num_blocks, 0, axis}, {signature.grid_type});
  try {
    body();
  } catch (const Error& error) {
    rethrow_from(error, tracer.callers.of_exception(error.location()));
  }
  tracer.finish();
  return function;
}

} // namespace dsl

namespace detail {

View traced_view(int position) {
  return Access::view(dsl::Tracer::current({}).parameters[position]);
}

std::optional<View> traced_optional_view(int position) {
  if (dsl::Tracer::current({}).parameters[position]->constant()) return std::nullopt;
  return traced_view(position);
}

Views traced_views(int position) {
  return Access::views(dsl::Tracer::current({}).parameters[position]);
}

double traced_float(int position) {
  const ir::Value* value = dsl::Tracer::current({}).parameters[position];
  return ir::to_double(value->def->get<ir::Literal>().bits, value->type.dtype);
}

Tile traced_scalar(int position) {
  return dsl::tile(dsl::Tracer::current({}).parameters[position]);
}

uint64_t traced_constant(int position) {
  return static_cast<int64_t>(
      dsl::Tracer::current({}).parameters[position]->def->get<ir::Literal>().bits);
}

} // namespace detail
} // namespace tilejit
