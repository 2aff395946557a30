#include "tilejit/shape.h"

#include "operands.h"

#include <numeric>

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// Two shapes have their live elements at the same indices if they agree in these: the extents
/// that remain when each power of two is merged into the axis before it.
ir::Dims live_runs(ArrayRef<int64_t> shape) {
  ir::Dims runs = {1};
  for (const int64_t extent : llvm::reverse(shape)) {
    runs.back() *= extent;
    if (!is_power_of_two(extent)) runs.push_back(1);
  }
  return runs;
}

Value* reshaped(ir::Builder& b, Value* x, const ir::Dims& shape) {
  const ir::Type& from = x->type;
  if (live_runs(from.shape) == live_runs(shape)) return b.reshape(x, shape);
  Value *rest = row_major_positions(b, shape), *sources = b.integer(i32, 0);
  for (int axis = from.rank() - 1; axis >= 0; --axis) {
    Value* along = axis ? b.with_number(Opcode::rem, rest, from.shape[axis]) : rest;
    sources = b.binary(Opcode::add, sources,
                       b.with_number(Opcode::mul, along, int64_t{1} << from.first_bit(axis)));
    rest = b.with_number(Opcode::div, rest, from.shape[axis]);
  }
  return b.value(Opcode::take, {from.dtype, shape}, {x, sources});
}

} // namespace

Tile full(const Shape& shape, const Operand& value, DType dtype) {
  ir::Builder b = builder(value);
  checked_dtype(dtype, b.at);
  const auto& literal = detail::Access::literal(value);
  Value* element = literal ? b.constant(dtype, literal_bits(*literal, dtype, b.at))
                           : b.cast(value_of(value), dtype);
  return broadcast_to({tile(element), b.at}, shape);
}

Tile zeros(const Shape& shape, DType dtype, Location at) { return full(shape, {0, at}, dtype); }
Tile ones(const Shape& shape, DType dtype, Location at) { return full(shape, {1, at}, dtype); }

Tile arange(int64_t n, DType dtype, Location at) {
  ir::Builder b = builder(at);
  const ir::Dims shape = checked_shape(n, at);
  literal_bits(n - 1, checked_dtype(dtype, at), at);
  return tile(b.cast(b.iota({dtype == i64 ? i64 : i32, shape}, 0), dtype));
}

Tile reshape(const Operand& x, const Shape& shape) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  Shape known = shape;
  const auto unknown = llvm::find(known, -1);
  if (unknown != known.end()) *unknown = 1;
  const int64_t wanted = value->type.live_size();
  int64_t size = ir::Type{i32, checked_shape(known, b.at)}.live_size();
  if (unknown != known.end() && size <= wanted) size *= * unknown = wanted / size;
  if (size != wanted)
    fail(b.at, "cannot reshape {} to {}: the sizes differ", value->type.text(), shape_text(shape));
  return tile(reshaped(b, value, checked_shape(known, b.at)));
}

Tile expand_dims(const Operand& x, int axis) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  ir::Dims shape = value->type.shape;
  shape.insert(shape.begin() + checked_axis(axis, count_of(shape) + 1, b.at), 1);
  return tile(b.reshape(value, checked_shape(shape, b.at)));
}

Tile broadcast_to(const Operand& x, const Shape& shape) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  const ir::Dims wanted = checked_shape(shape, b.at);
  if (broadcast_shapes(value->type.shape, wanted, b.at) != wanted)
    fail(b.at, "cannot broadcast {} to {}", value->type.text(), shape_text(shape));
  return tile(b.broadcast(value, wanted));
}

Tile permute(const Operand& x, const std::vector<int>& axes) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  return tile(b.permute(value, checked_permutation(axes, value->type.rank(), b.at)));
}

Tile transpose(const Operand& x, int axis0, int axis1) {
  const int rank = value_of(x)->type.rank();
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[checked_axis(axis0, rank, location(x))],
            axes[checked_axis(axis1, rank, location(x))]);
  return permute(x, axes);
}

} // namespace tilejit
