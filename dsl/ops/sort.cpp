// Sorting and selecting, by bitonic networks over the bits of an axis. What they order is integer
// keys, whose low bits hold each element's position if that is wanted.
#include "operands.h"
#include "tilejit/elementwise.h"
#include "tilejit/reduce.h"
#include "tilejit/shape.h"

#include <cmath>

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// One tile of keys, or two where 64 bits leave no room for the position.
using Keys = Values;

Keys step(ir::Builder& b, const Keys& own, uint32_t mask) {
  const auto across = [&](Opcode opcode, Value* x) {
    return b.value(opcode, x->type, x, ir::IndexBits{mask});
  };
  if (own.size() == 1) return {across(Opcode::sort_step, own[0])};
  Value *key = across(Opcode::butterfly, own[0]), *position = across(Opcode::butterfly, own[1]);
  Value* other_first =
      b.select(b.binary(Opcode::eq, key, own[0]), b.binary(Opcode::lt, position, own[1]),
               b.binary(Opcode::lt, key, own[0]));
  Value* is_later = b.cast(b.iota_over(own[1]->type, std::bit_floor(mask)), bool_);
  Value* swaps = b.binary(Opcode::bit_xor, other_first, is_later);
  return {b.select(swaps, key, own[0]), b.select(swaps, position, own[1])};
}

/// Sorts runs over the index bits `run`, each of which rises and then falls.
Keys merged(ir::Builder& b, Keys keys, uint32_t run) {
  for (; run; run -= std::bit_floor(run)) keys = step(b, keys, std::bit_floor(run));
  return keys;
}

/// Sorts runs of `length`. Two sorted runs first meet mirrored, so that no step need descend.
Keys in_sorted_runs(ir::Builder& b, Keys keys, int axis, int64_t length) {
  const int first = keys[0]->type.first_bit(axis);
  for (uint32_t half = 1; half < length; half *= 2)
    keys = merged(b, step(b, keys, (2 * half - 1) << first), (half - 1) << first);
  return keys;
}

/// The smallest key of each group that `bits` of the axis span.
Value* smallest_of(ir::Builder& b, Value* keys, int axis, uint32_t bits) {
  ir::Dims shape = keys->type.shape;
  shape[axis] >>= std::popcount(bits);
  return b.reduce(Opcode::min, keys, bits, shape);
}

/// The `count` smallest keys, in order. Of each two sorted runs, only the better half goes on.
Value* best_of(ir::Builder& b, Value* keys, int axis, int64_t count) {
  const uint32_t run = uint32_t(count - 1) << keys->type.first_bit(axis);
  keys = in_sorted_runs(b, {keys}, axis, count)[0];
  while (keys->type.shape[axis] > count) {
    const uint32_t other = uint32_t(count) << keys->type.first_bit(axis);
    keys = merged(b, {smallest_of(b, step(b, {keys}, other | run)[0], axis, other)}, run)[0];
  }
  return keys;
}

/// Turns the bits of floats into integers of the same order, and back.
Tile mirror_negatives(const Tile& bits) {
  const int width = 8 * size_of(bits.dtype());
  return bits ^ ((bits >> (width - 1)) & (INT64_MAX >> (64 - width)));
}

/// The ranking of one tile along one axis.
class Ranking {
public:
  Ranking(const Operand& x, int axis, bool descending)
      : b_(builder(x)), given_(value_of(x)), axis_(checked_axis(axis, given_->type.rank(), b_.at)),
        extent_(given_->type.shape[axis_]), descending_(descending),
        values_(b_.with_extent(given_, axis_, padded(extent_))),
        positions_(b_.iota(values_->type.with(i32), axis_)) {}

  /// With no positions to carry, the keys are the values themselves.
  Tile sorted() {
    const DType dtype = given_->type.dtype;
    Value* keys = last_if_dead(value_of(key_of(tile(values_), false)), positions_);
    Tile x = tile(first(in_sorted_runs(b_, {keys}, axis_, padded(extent_))[0], extent_));
    if (ir::is_float(dtype)) x = bitcast(mirror_negatives(x), arithmetic_type(dtype));
    return astype(!descending_ ? x : ir::is_float(dtype) ? -x : ~x, dtype);
  }

  /// The positions of the first `count` elements in order.
  Tile order(int64_t count) {
    if (count < 1 || count > extent_)
      fail(b_.at, "topk needs k to be from 1 to {}, not {}", extent_, count);
    Keys keys = keys_at(values_, positions_);
    if (keys.size() == 2)
      return tile(first(in_sorted_runs(b_, keys, axis_, padded(extent_))[1], count));
    const int64_t kept = padded(count);
    if (padded(extent_) >= 16 * kept) keys = in_best_groups(keys[0], kept);
    return tile(first(position_in(best_of(b_, keys[0], axis_, kept)), count));
  }

private:
  /// Integers whose ascending order is the order wanted of `x`.
  Tile key_of(const Tile& x, bool zeros_tie) const {
    const DType dtype =
        size_of(x.dtype()) < 4 && !ir::is_float(x.dtype()) ? i32 : arithmetic_type(x.dtype());
    const Tile value = astype(x, dtype);
    if (!ir::is_float(dtype)) return descending_ ? ~value : value;
    const Tile facing = descending_ ? -value : value;
    const Tile bits = bitcast(zeros_tie ? facing + 0 : facing, dtype == f64 ? i64 : i32);
    return where(isnan(value), dtype == f64 ? INT64_MAX : INT32_MAX, mirror_negatives(bits));
  }

  /// The network needs the dead elements too.
  Value* last_if_dead(Value* keys, Value* positions) {
    const DType dtype = keys->type.dtype;
    if (extent_ == padded(extent_)) return keys;
    return b_.select(b_.with_number(Opcode::lt, positions, extent_), keys,
                     b_.constant(dtype, ir::convert(ir::from_double(INFINITY, f64), f64, dtype)));
  }

  Keys keys_at(Value* values, Value* positions) {
    const DType given = values->type.dtype;
    Tile key = key_of(tile(values), true);
    if (size_of(given) == 8) return {last_if_dead(value_of(key), positions), positions};
    // A narrow float leaves the low bits of its key unused, and a narrow integer the high ones.
    const int spare_bits = given == f16 ? 13 : size_of(given) < 4 ? 15 : 0;
    if (log2_of(padded(extent_)) > spare_bits)
      key = astype(key, given == u32 ? u64 : i64) << 32;
    else
      key = ir::is_float(given) ? key & -padded(extent_) : key << spare_bits;
    return {last_if_dead(value_of(key | astype(tile(positions), key.dtype())), positions)};
  }

  Value* position_in(Value* keys) {
    return b_.with_number(Opcode::bit_and, b_.cast(keys, i32), padded(extent_) - 1);
  }

  /// The `count` best keys all lie in the `count` groups whose own best are best. So two small
  /// networks do for one over the whole axis.
  Keys in_best_groups(Value* keys, int64_t count) {
    const int64_t group = int64_t{1} << (log2_of(padded(extent_) / count) + 1) / 2;
    const uint32_t within = uint32_t(group - 1) << keys->type.first_bit(axis_);
    const Tile winners =
        tile(position_in(best_of(b_, smallest_of(b_, keys, axis_, within), axis_, count)));
    Shape shape = winners.shape(), members(shape.size() + 1, 1);
    shape[axis_] *= members[axis_ + 1] = group;
    const Tile places =
        reshape(expand_dims(winners & -group, axis_ + 1) + reshape(arange(group), members), shape);
    return keys_at(value_of(take_along(tile(values_), places, axis_)), value_of(places));
  }

  Value* first(Value* x, int64_t count) {
    if (padded(count) == x->type.shape[axis_]) return b_.with_extent(x, axis_, count);
    Shape shape = tile(x).shape();
    shape[axis_] = count;
    return value_of(extract(tile(x), Tiles(shape.size(), 0), shape));
  }

  ir::Builder b_;
  Value* given_;
  int axis_;
  int64_t extent_;
  bool descending_;
  Value *values_, *positions_;
};

} // namespace

Tile sort(const Operand& x, int axis, SortOptions options) {
  return at_line(location(x), [&] { return Ranking(x, axis, options.descending).sorted(); });
}

Tile argsort(const Operand& x, int axis, SortOptions options) {
  return at_line(location(x), [&] {
    Ranking ranking(x, axis, options.descending);
    return ranking.order(tile(value_of(x)).shape(axis));
  });
}

Ranked topk(const Operand& x, int64_t k, int axis) {
  const Tile indices = at_line(location(x), [&] { return Ranking(x, axis, true).order(k); });
  return {take_along(x, {indices, location(x)}, axis), indices};
}

} // namespace tilejit
