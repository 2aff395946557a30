// Lists of tensors. Each has a table in memory, with a row of i64 for each tensor: how many
// elements it lies from the first, then its extents, then its strides.
#include "operands.h"

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// A table never changes, so reading it is a function of the address, and needs no barrier.
Value* word_at(ir::Builder& b, Value* address) {
  static const auto read = std::make_shared<const detail::ForeignFunction>(detail::ForeignFunction{
      "return *(const long long*)x0;", i64, {i64}, [](const detail::Literal* x) {
        return detail::Literal(*std::bit_cast<const int64_t*>(x[0].bits));
      }});
  return b.value(Opcode::call, {i64}, address, read);
}

} // namespace

Tile Views::size(Location at) const {
  const ir::TensorView form(detail::Access::value(form_, at));
  return tile(builder(at).function.find_input(ir::Input::Kind::extent, form.argument(), 0));
}

View Views::operator[](const Operand& index) const {
  ir::Builder b = builder(index);
  const ir::TensorView form(detail::Access::value(form_, b.at));
  Values parts = form.value()->def->operands;
  Value *wanted = b.cast(scalar_index(index), i64),
        *last = b.with_number(Opcode::sub, b.cast(value_of(size(b.at)), i64), 1);
  Value* row = b.binary(Opcode::min, b.with_number(Opcode::max, wanted, 0), last);
  Value* start =
      b.binary(Opcode::add, b.function.find_input(ir::Input::Kind::table, form.argument(), 0),
               b.with_number(Opcode::mul, row, int64_t{8} * count_of(parts)));
  parts[0] = b.value(Opcode::offset_pointer, parts[0]->type, {parts[0], word_at(b, start)});
  for (int i = 1; i < count_of(parts); ++i) {
    const DType dtype = parts[i]->type.dtype;
    parts[i] = b.cast(word_at(b, b.with_number(Opcode::add, start, int64_t{8} * i)), dtype);
    if (i <= form.rank())
      parts[i] = b.select(b.binary(Opcode::eq, row, wanted), parts[i], b.integer(dtype, 0));
  }
  return detail::Access::view(
      b.value(Opcode::make_tensor_view, form.value()->type, parts, ir::Parameter{form.argument()}));
}

} // namespace tilejit
