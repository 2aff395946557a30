#include "operands.h"

#include "notice.h"

#include <cmath>

namespace tilejit::dsl {
namespace {

using detail::Access;

int category(DType dtype) { return ir::is_float(dtype) ? 2 : ir::is_integer(dtype) ? 1 : 0; }

std::optional<DType> promoted(DType a, DType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (a == tf32 && b == f32) return b;
  if (a == f32 && b == tf32) return a;
  if (ir::is_signed(a) != ir::is_signed(b) || size_of(a) == size_of(b)) return std::nullopt;
  return size_of(a) > size_of(b) ? a : b;
}

Value* only_element(Value* value, const char* what, Location at) {
  if (value->type.size() != 1) fail(at, "{} must be a scalar, not {}", what, value->type.text());
  return builder(at).reshape(value, {});
}

} // namespace

Tile at_line(Location at, function_ref<Tile()> operation) {
  const ir::Block& block = builder(at).block;
  const size_t first = block.ops.size();
  Tile result = operation();
  const auto move = [&](ir::Op& op) { op.at = at; };
  for (ir::Op* op : llvm::drop_begin(block.ops, first)) {
    move(*op);
    for (const ir::Block* region : op->regions) ir::walk(*region, move);
  }
  return result;
}

DType default_type(detail::Literal literal) {
  if (literal.dtype == bool_) return bool_;
  if (literal.dtype == f64) return f32;
  for (const DType dtype : {i32, i64})
    if (ir::fits(literal.bits, literal.dtype, dtype)) return dtype;
  return u64;
}

ir::Bits literal_bits(detail::Literal literal, DType dtype, Location at) {
  const ir::Bits bits = ir::convert(literal.bits, literal.dtype, dtype);
  const double given = ir::to_double(literal.bits, literal.dtype);
  const bool holds = ir::is_float(dtype)    ? dtype != f8e4m3 || !std::isinf(given)
                     : literal.dtype == f64 ? ir::to_double(bits, dtype) == given
                                            : ir::fits(literal.bits, literal.dtype, dtype);
  if (!holds)
    fail(at, "{} cannot hold {}; use another value, or astype to a type that can", dtype,
         ir::number_text(literal.bits, literal.dtype));
  check_not_lost(literal, dtype, at);
  return bits;
}

void check_not_lost(detail::Literal literal, DType dtype, Location at) {
  const double given = ir::to_double(literal.bits, literal.dtype);
  if (given != 0 && ir::to_double(ir::convert(literal.bits, literal.dtype, dtype), dtype) == 0)
    notice(at, Notice::range, "{} is 0 in {}; astype the tile to a wider type first", given, dtype);
}

Value* host_number(detail::Literal literal, DType dtype, Location at) {
  if (dtype != f32) return builder(at).constant(dtype, literal_bits(literal, dtype, at));
  Value* value = builder(at).constant(f32, ir::convert(literal.bits, literal.dtype, f32));
  Tracer::current(at).host_numbers[value] = ir::convert(literal.bits, literal.dtype, f64);
  return value;
}

Value* value_of(const Operand& operand) {
  if (const auto& literal = Access::literal(operand))
    return widened(operand, default_type(*literal), "");
  return Access::value(Access::tile(operand), location(operand));
}

Value* widened(const Operand& operand, DType dtype, const char* what) {
  ir::Builder b = builder(operand);
  if (const auto& literal = Access::literal(operand)) return host_number(*literal, dtype, b.at);
  Value* value = Tracer::current(b.at).reconciled(b, value_of(operand), dtype);
  if (promoted(value->type.dtype, dtype) != dtype)
    fail(b.at, "{} holds {}, and {} does not widen to that; convert it with astype", what, dtype,
         value->type.dtype);
  return b.cast(value, dtype);
}

Value* index_value(const Operand& operand) {
  ir::Builder b = builder(operand);
  Value* value = value_of(operand);
  const DType dtype = value->type.dtype;
  if (!ir::is_integer(dtype)) fail(b.at, "an index must be an integer, not {}", dtype);
  // A u64 beyond the range of i64 turns negative, and stays outside every tensor.
  return b.cast(value, size_of(dtype) < 4 || dtype == i32 ? i32 : i64);
}

Value* scalar_index(const Operand& operand) {
  return only_element(index_value(operand), "an index", location(operand));
}

Value* mask_value(const Operand& operand) {
  Value* value = value_of(operand);
  if (value->type.dtype != bool_)
    fail(location(operand), "a condition must be bool, not {}; compare it with something",
         value->type.dtype);
  return value;
}

Value* scalar_condition(const Operand& operand) {
  return only_element(mask_value(operand),
                      "the condition of a branch or loop (for tiles, use where)",
                      location(operand));
}

DType common_type(ArrayRef<const Operand*> operands, DType floor) {
  DType common = bool_, literals = floor;
  for (const Operand* operand : operands) {
    if (const auto& literal = Access::literal(*operand)) {
      const DType own = default_type(*literal);
      literals = promoted(literals, own).value_or(u64);
      continue;
    }
    const DType dtype = value_of(*operand)->type.dtype;
    const std::optional<DType> both = promoted(common, dtype);
    if (!both)
      fail(location(*operand), "{} and {} have no common type; convert one with astype", common,
           dtype);
    common = *both;
  }
  return category(literals) > category(common) ? literals : common;
}

ir::Dims broadcast_shapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b, Location at) {
  const ArrayRef<int64_t> longer = a.size() < b.size() ? b : a,
                          shorter = a.size() < b.size() ? a : b;
  ir::Dims shape(longer.begin(), longer.end());
  for (auto [extent, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(shorter))) {
    if (extent != other && extent != 1 && other != 1)
      fail(at, "shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
    extent = std::max(extent, other);
  }
  return checked_shape(shape, at);
}

ir::Dims broadcast_together(ir::Builder& b, llvm::MutableArrayRef<Value*> values) {
  ir::Dims shape;
  for (const Value* value : values) shape = broadcast_shapes(shape, value->type.shape, b.at);
  for (Value*& value : values)
    if (!value->type.is_scalar()) value = b.broadcast(value, shape);
  return shape;
}

ir::Dims checked_shape(ArrayRef<int64_t> shape, Location at) {
  if (count_of(shape) > limits::rank)
    fail(at, "a tile has at most {} axes, not {}", limits::rank, shape.size());
  int bits = 0;
  for (const int64_t extent : shape) {
    if (extent < 1)
      fail(at, "tile extents must be positive, but the shape is {}", shape_text(shape));
    bits += log2_of(padded(std::min(extent, 2 * limits::tile_elements)));
  }
  if (bits > log2_of(limits::tile_elements))
    fail(at, "a tile of shape {} is beyond the limit of {} elements{}; loop over smaller tiles",
         shape_text(shape), limits::tile_elements,
         llvm::all_of(shape, is_power_of_two) ? ""
                                              : ", with each extent rounded up to a power of two");
  return {shape.begin(), shape.end()};
}

Shape stretched(Shape shape, int64_t factor, Location at) {
  if (shape.empty()) shape.push_back(1);
  shape.back() *= factor;
  checked_shape(shape, at);
  return shape;
}

Value* row_major_positions(ir::Builder& b, const ir::Dims& shape, uint32_t bits) {
  if (shape.empty()) return b.integer(i32, 0);
  const ir::Type type{i32, shape};
  return b.value(ir::Opcode::iota, type, {}, ir::row_major_weights(type, bits));
}

Tile in_runs(const Tile& x, int64_t run, Location at) {
  Value* value = value_of({x, at});
  ir::Dims shape = value->type.is_scalar() ? ir::Dims{1} : value->type.shape;
  shape.back() /= run;
  shape.push_back(run);
  // With no axis to spare, the first two become one. No element moves, so dead ones come along.
  if (count_of(shape) > limits::rank) {
    shape[1] = padded(shape[0]) * padded(shape[1]);
    shape.erase(shape.begin());
  }
  return tile(builder(at).reshape(value, shape));
}

Tile from_runs(const Tile& runs, const Shape& shape, Location at) {
  return tile(builder(at).reshape(value_of({runs, at}), shape));
}

DType checked_dtype(DType dtype, Location at) {
  if (!ir::is_valid(dtype)) fail(at, "{} is not a DType", static_cast<int>(dtype));
  return dtype;
}

DType integer_type(int bytes, bool is_signed) {
  static constexpr DType types[2][4] = {{u8, u16, u32, u64}, {i8, i16, i32, i64}};
  return types[is_signed][log2_of(bytes)];
}

} // namespace tilejit::dsl
