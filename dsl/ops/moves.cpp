// Moving elements within a tile. Where the index bits tell who goes where, a move is made of
// broadcasts, selects and reductions, which mostly stay in registers. Any other is a `take`.
#include "operands.h"
#include "tilejit/elementwise.h"
#include "tilejit/reduce.h"
#include "tilejit/shape.h"

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// How `extract` and `insert` cut a tile into parts, and which part they mean.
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
      counts.push_back(cdiv(whole.shape[axis], shape[axis]));
      const auto& literal = detail::Access::literal(list[axis]);
      indices.push_back(scalar_index(list[axis]));
      if (literal && literal->bits >= static_cast<uint64_t>(counts[axis]))
        fail(at, "index {} is out of range: axis {} has {} parts",
             ir::number_text(literal->bits, literal->dtype), axis, counts[axis]);
    }
  }

  /// Whether the part starts at a multiple of its padded extent.
  bool is_aligned(int axis) const {
    return is_power_of_two(shape[axis]) || counts[axis] == 1 || indices[axis]->constant() == 0;
  }

  /// Where the part starts, or the end of the last if there is no such part.
  Value* start(ir::Builder& b, int axis) const;

  ir::Dims shape, counts;
  Values indices;
};

Value* within(ir::Builder& b, Value* index, int64_t count) {
  return b.binary(Opcode::bit_and, b.with_number(Opcode::lt, index, count),
                  b.binary(Opcode::le, b.integer(index->type.dtype, 0), index));
}

Value* Parts::start(ir::Builder& b, int axis) const {
  Value* part = b.select(within(b, indices[axis], counts[axis]), b.cast(indices[axis], i32),
                         b.integer(i32, counts[axis]));
  return b.with_number(Opcode::mul, part, shape[axis]);
}

ir::Type with_extent(ir::Type type, int axis, int64_t extent) {
  type.shape[axis] = extent;
  return type;
}

/// `type`'s shape with `axis` in two: `count` pieces of `extent`.
ir::Dims in_pieces(const ir::Type& type, int axis, int64_t count, int64_t extent) {
  ir::Dims shape = with_extent(type, axis, extent).shape;
  shape.insert(shape.begin() + axis, count);
  return shape;
}

/// The elements of `x` at `along` on `axis`, or `otherwise` where it has none. The other axes of
/// `along` are those of `x`, or stretch them.
Value* taken(ir::Builder& b, Value* x, int axis, Value* along, Value* otherwise) {
  const ir::Type &type = x->type, &result = along->type;
  Value* inside = within(b, along, type.shape[axis]);
  Value* positions = b.with_number(Opcode::mul, b.select(inside, along, b.integer(i32, 0)),
                                   int64_t{1} << type.first_bit(axis));
  for (int other = 0; other < type.rank(); ++other)
    if (other != axis && type.shape[other] > 1)
      positions = b.binary(Opcode::add, positions,
                           b.iota(result, other, int64_t{1} << type.first_bit(other)));
  return b.select(inside, b.value(Opcode::take, result.with(type.dtype), {x, positions}),
                  otherwise);
}

/// `extent` elements along `axis`, from `start` on.
Value* window_of(ir::Builder& b, Value* x, int axis, Value* start, int64_t extent,
                 Value* otherwise) {
  Value* own = b.iota(with_extent(x->type, axis, extent).with(i32), axis);
  return taken(b, x, axis, b.binary(Opcode::add, own, start), otherwise);
}

/// Copies of `x` along `axis`, one for each multiple of its padded extent below `extent`.
Value* repeated(ir::Builder& b, Value* x, int axis, int64_t extent) {
  const ir::Type& type = x->type;
  const int64_t own = type.shape[axis];
  Value* copies = b.broadcast(b.reshape(x, in_pieces(type, axis, 1, own)),
                              in_pieces(type, axis, padded(extent) / padded(own), own));
  return b.reshape(copies, with_extent(type, axis, extent).shape);
}

/// An aligned part is what remains when all else is cleared and the pieces are folded together.
Value* aligned_part(ir::Builder& b, Value* x, int axis, const Parts& parts) {
  const ir::Type type = x->type, part = with_extent(type, axis, parts.shape[axis]);
  const int64_t extent = type.shape[axis], piece = padded(parts.shape[axis]);
  const DType word = type.dtype == bool_ ? bool_ : integer_type(size_of(type.dtype), false);
  const ir::Type pieces{word, in_pieces(type, axis, padded(extent) / piece, piece)};
  if (word != type.dtype) x = b.value(Opcode::bitcast, type.with(word), x);
  Value* index = parts.indices[axis];
  Value* chosen = b.binary(Opcode::eq, b.iota(pieces.with(index->type.dtype), axis), index);
  if (extent < padded(extent))
    chosen = b.binary(
        Opcode::bit_and, chosen,
        b.reshape(b.among_first(with_extent(type, axis, padded(extent)).shape, axis, extent),
                  pieces.shape));
  Value* kept = b.select(chosen, b.reshape(x, pieces.shape), b.constant(word, 0));
  Value* folded = b.reduce(Opcode::bit_or, kept, pieces.axis_mask(axis), part.shape);
  return word == type.dtype ? folded : b.value(Opcode::bitcast, part, folded);
}

} // namespace

Tile cat(const Operand& first, const Operand& second, int axis) {
  ir::Builder b = builder(first);
  const DType dtype = common_type({&first, &second});
  Value *x = widened(first, dtype, ""), *y = widened(second, dtype, "");
  if (x->type.rank() == y->type.rank()) axis = checked_axis(axis, x->type.rank(), b.at);
  if (x->type.rank() != y->type.rank() ||
      with_extent(x->type, axis, 1) != with_extent(y->type, axis, 1))
    fail(b.at, "cat needs tiles that differ only along its axis, not {} and {}",
         shape_text(x->type.shape), shape_text(y->type.shape));
  const int64_t before = x->type.shape[axis], total = before + y->type.shape[axis];
  const ir::Dims joined = checked_shape(with_extent(x->type, axis, total).shape, b.at);
  Value* rest = before % padded(y->type.shape[axis]) == 0
                    ? repeated(b, y, axis, total)
                    : window_of(b, y, axis, b.integer(i32, -before), total, b.constant(dtype, 0));
  return tile(b.select(b.among_first(joined, axis, before), repeated(b, x, axis, total), rest));
}

Tile extract(const Operand& x, const Indices& index, const Shape& shape) {
  ir::Builder b = builder(x);
  Value* part = value_of(x);
  const Parts parts(part->type, index, shape, b.at);
  for (int axis = 0; axis < count_of(parts.shape); ++axis) {
    if (parts.counts[axis] == 1 && parts.indices[axis]->constant()) continue;
    part = parts.is_aligned(axis) ? aligned_part(b, part, axis, parts)
                                  : window_of(b, part, axis, parts.start(b, axis),
                                              parts.shape[axis], b.constant(part->type.dtype, 0));
  }
  return tile(b.reshape(part, shape));
}

Tile insert(const Operand& x, const Indices& index, const Operand& part) {
  ir::Builder b = builder(x);
  Value *whole = value_of(x), *piece = widened(part, whole->type.dtype, "the tile");
  const ir::Type& type = whole->type;
  const Parts parts(type, index, piece->type.shape, b.at);
  Value *chosen = b.constant(bool_, 1), *everywhere = b.reshape(piece, parts.shape);
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (parts.counts[axis] == 1 && parts.indices[axis]->constant()) continue;
    Value* start = parts.start(b, axis);
    everywhere = parts.is_aligned(axis)
                     ? repeated(b, everywhere, axis, type.shape[axis])
                     : window_of(b, everywhere, axis, b.elementwise(Opcode::neg, start),
                                 type.shape[axis], b.constant(type.dtype, 0));
    Value* in_part = b.binary(Opcode::sub, b.iota(type.with(i32), axis), start);
    chosen = b.binary(Opcode::bit_and, chosen, within(b, in_part, parts.shape[axis]));
  }
  return tile(b.select(chosen, everywhere, whole));
}

Tile flip(const Operand& x, int axis) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  const ir::Type type = value->type;
  axis = checked_axis(axis, type.rank(), b.at);
  if (!is_power_of_two(type.shape[axis]))
    return tile(taken(
        b, value, axis,
        b.binary(Opcode::sub, b.integer(i32, type.shape[axis] - 1), b.iota(type.with(i32), axis)),
        b.constant(type.dtype, 0)));
  const uint32_t bits = type.axis_mask(axis);
  return tile(bits ? b.value(Opcode::butterfly, type, value, ir::IndexBits{bits}) : value);
}

Tile take_along(const Operand& x, const Operand& indices, int axis) {
  ir::Builder b = builder(x);
  Value *value = value_of(x), *index = index_value(indices);
  const ir::Type& type = value->type;
  axis = checked_axis(axis, type.rank(), b.at);
  if (index->type.rank() != type.rank())
    fail(b.at, "take_along needs indices of the tile's rank, {}, not of shape {}; see expand_dims",
         type.rank(), shape_text(index->type.shape));
  const ir::Dims shape = broadcast_shapes(with_extent(type, axis, index->type.shape[axis]).shape,
                                          index->type.shape, b.at);
  const int64_t extent = type.shape[axis];
  index = b.with_number(Opcode::max, b.with_number(Opcode::min, index, extent), -extent - 1);
  index = b.cast(index, i32);
  Value* along = b.select(b.with_number(Opcode::lt, index, 0),
                          b.with_number(Opcode::add, index, extent), index);
  return tile(taken(b, value, axis, b.broadcast(along, shape), b.constant(type.dtype, 0)));
}

Tile shift(const Operand& x, int axis, const Operand& amount, const ShiftOptions& options) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  const ir::Type& type = value->type;
  axis = checked_axis(axis, type.rank(), b.at);
  const int64_t extent = type.shape[axis];
  Value* clamped =
      b.with_number(Opcode::max, b.with_number(Opcode::min, scalar_index(amount), extent), -extent);
  return tile(window_of(b, value, axis, b.elementwise(Opcode::neg, b.cast(clamped, i32)), extent,
                        b.constant(type.dtype, literal_bits(options.padding, type.dtype, b.at))));
}

} // namespace tilejit
