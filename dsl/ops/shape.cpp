#include "tilejit/shape.h"

#include "operands.h"

#include <numeric>

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// How `extract` and `insert` cut a tile into equal parts, and which part they mean.
struct Parts {
  Parts(const ir::Type& whole, const Indices& index, ArrayRef<int64_t> part_shape, Location at)
      : shape(part_shape.empty() ? ir::Dims(whole.rank(), 1) : checked_shape(part_shape, at)) {
    const std::vector<Operand>& list = detail::Access::list(index);
    if (count_of(list) != whole.rank() || count_of(shape) != whole.rank())
      fail(at, "a part of {} needs {} indices and as many extents, not {} and {}", whole.text(),
           whole.rank(), list.size(), shape.size());
    for (int axis = 0; axis < whole.rank(); ++axis) {
      if (shape[axis] > whole.shape[axis])
        fail(at, "a part of shape {} does not fit in {}", shape_text(shape), whole.text());
      counts.push_back(whole.shape[axis] / shape[axis]);
      const auto& literal = detail::Access::literal(list[axis]);
      indices.push_back(scalar_index(list[axis]));
      if (literal && literal->bits >= static_cast<uint64_t>(counts[axis]))
        fail(at, "index {} is out of range: axis {} has {} parts",
             ir::number_text(literal->bits, literal->dtype), axis, counts[axis]);
    }
  }

  ir::Dims shape, counts;
  Values indices;
};

Value* within(ir::Builder& b, Value* index, int64_t count) {
  return b.binary(Opcode::bit_and, b.with_number(Opcode::lt, index, count),
                  b.binary(Opcode::le, b.integer(index->type.dtype, 0), index));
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
  int64_t size = ir::Type{i32, checked_shape(known, b.at)}.size();
  if (unknown != known.end() && size <= value->type.size())
    size *= * unknown = value->type.size() / size;
  if (size != value->type.size())
    fail(b.at, "cannot reshape {} to {}: the sizes differ", value->type.text(), shape_text(shape));
  return tile(b.reshape(value, known));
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

Tile cat(const Operand& first, const Operand& second, int axis) {
  ir::Builder b = builder(first);
  const DType dtype = common_type({&first, &second});
  Value *x = widened(first, dtype, ""), *y = widened(second, dtype, "");
  if (x->type != y->type)
    fail(b.at, "cat needs tiles of one shape, not {} and {}", shape_text(x->type.shape),
         shape_text(y->type.shape));
  axis = checked_axis(axis, x->type.rank(), b.at);
  ir::Dims joined = x->type.shape;
  joined[axis] *= 2;
  checked_shape(joined, b.at);

  const int64_t inner = x->type.shape[axis] << x->type.first_bit(axis),
                outer = x->type.size() / inner;
  const ir::Dims halves = {outer, 2, inner};
  const auto twice = [&](Value* half) {
    return b.broadcast(b.reshape(half, {outer, 1, inner}), halves);
  };
  Value* is_first = b.with_number(Opcode::eq, b.iota({i32, halves}, 1), 0);
  return tile(b.reshape(b.select(is_first, twice(x), twice(y)), joined));
}

Tile extract(const Operand& x, const Indices& index, const Shape& shape) {
  ir::Builder b = builder(x);
  Value* whole = value_of(x);
  const Parts parts(whole->type, index, shape, b.at);
  if (whole->type.is_scalar()) return tile(whole);
  const ir::Type positions_type{i32, parts.shape};
  Value *exists = b.constant(bool_, 1), *first = b.integer(i32, 0), *positions = first;
  for (int axis = 0; axis < whole->type.rank(); ++axis) {
    const int64_t stride = int64_t{1} << whole->type.first_bit(axis);
    Value* part = parts.indices[axis];
    exists = b.binary(Opcode::bit_and, exists, within(b, part, parts.counts[axis]));
    first = b.binary(Opcode::add, first,
                     b.with_number(Opcode::mul, b.cast(part, i32), parts.shape[axis] * stride));
    positions = b.binary(Opcode::add, positions, b.iota(positions_type, axis, stride));
  }
  positions = b.binary(Opcode::add, positions, b.select(exists, first, b.integer(i32, 0)));
  Value* part = b.value(Opcode::take, positions_type.with(whole->type.dtype), {whole, positions});
  return tile(b.reshape(b.select(exists, part, b.constant(whole->type.dtype, 0)), shape));
}

Tile insert(const Operand& x, const Indices& index, const Operand& part) {
  ir::Builder b = builder(x);
  Value *whole = value_of(x), *piece = widened(part, whole->type.dtype, "the tile");
  const Parts parts(whole->type, index, piece->type.shape, b.at);
  ir::Dims single, repeated;
  Value* chosen = b.constant(bool_, 1);
  for (int axis = 0; axis < whole->type.rank(); ++axis) {
    single.append({1, parts.shape[axis]});
    repeated.append({parts.counts[axis], parts.shape[axis]});
    const uint32_t part_bits = uint32_t(parts.counts[axis] - 1)
                               << (whole->type.first_bit(axis) + log2_of(parts.shape[axis]));
    Value* which = b.iota_over(whole->type.with(parts.indices[axis]->type.dtype), part_bits);
    chosen = b.binary(Opcode::bit_and, chosen, b.binary(Opcode::eq, which, parts.indices[axis]));
  }
  Value* everywhere = b.reshape(b.broadcast(b.reshape(piece, single), repeated), whole->type.shape);
  return tile(b.select(chosen, everywhere, whole));
}

Tile flip(const Operand& x, int axis) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  const ir::Type type = value->type;
  uint32_t bits = type.axis_mask(checked_axis(axis, type.rank(), b.at));
  // A few exchanges stay in registers and shuffles; many cost more than a trip to shared memory.
  if (std::popcount(bits) > 3) {
    Value* own = b.iota_over(type.with(i32), uint32_t(type.size() - 1));
    return tile(b.value(Opcode::take, type, {value, b.with_number(Opcode::bit_xor, own, bits)}));
  }
  for (; bits; bits &= bits - 1)
    value = b.value(Opcode::butterfly, type, value, ir::IndexBits{bits & ~(bits - 1)});
  return tile(value);
}

Tile take_along(const Operand& x, const Operand& indices, int axis) {
  ir::Builder b = builder(x);
  Value *value = value_of(x), *index = index_value(indices);
  const ir::Type& type = value->type;
  axis = checked_axis(axis, type.rank(), b.at);
  if (index->type.rank() != type.rank())
    fail(b.at, "take_along needs indices of the tile's rank, {}, not of shape {}; see expand_dims",
         type.rank(), shape_text(index->type.shape));
  ir::Dims others = type.shape;
  others[axis] = index->type.shape[axis];
  const ir::Type result{i32, broadcast_shapes(others, index->type.shape, b.at)};

  const int64_t extent = type.shape[axis];
  Value* inside = within(b, b.with_number(Opcode::add, index, extent), 2 * extent);
  Value* along = b.with_number(Opcode::bit_and, b.cast(index, i32), extent - 1);
  Value* positions = b.broadcast(
      b.with_number(Opcode::mul, along, int64_t{1} << type.first_bit(axis)), result.shape);
  for (int other = 0; other < type.rank(); ++other)
    if (other != axis && type.shape[other] > 1)
      positions = b.binary(Opcode::add, positions,
                           b.iota(result, other, int64_t{1} << type.first_bit(other)));
  Value* taken = b.value(Opcode::take, result.with(type.dtype), {value, positions});
  return tile(b.select(b.broadcast(inside, result.shape), taken, b.constant(type.dtype, 0)));
}

Tile shift(const Operand& x, int axis, const Operand& amount, const ShiftOptions& options) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  const ir::Type& type = value->type;
  axis = checked_axis(axis, type.rank(), b.at);
  const int64_t extent = type.shape[axis];
  Value* clamped =
      b.with_number(Opcode::max, b.with_number(Opcode::min, scalar_index(amount), extent), -extent);
  Value* distance = b.cast(clamped, i32);
  Value* inside = within(b, b.binary(Opcode::sub, b.iota(type.with(i32), axis), distance), extent);

  Value* own = b.iota_over(type.with(i32), uint32_t(type.size() - 1));
  Value* source = b.binary(
      Opcode::sub, own, b.with_number(Opcode::mul, distance, int64_t{1} << type.first_bit(axis)));
  Value* moved = b.value(Opcode::take, type, {value, b.select(inside, source, own)});
  return tile(b.select(inside, moved,
                       b.constant(type.dtype, literal_bits(options.padding, type.dtype, b.at))));
}

} // namespace tilejit
