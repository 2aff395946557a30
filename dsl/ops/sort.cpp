// Sorting as a bitonic network over the bits of an axis.
#include "operands.h"
#include "tilejit/elementwise.h"
#include "tilejit/reduce.h"
#include "tilejit/shape.h"

#include <cmath>

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// Integers whose ascending order is the order wanted of `x`.
Tile sort_key(const Operand& x, bool descending) {
  const DType dtype = arithmetic_type(common_type(&x, i32));
  const Tile value = astype(x, dtype);
  if (!ir::is_float(dtype)) return descending ? ~value : value;
  const int64_t largest = dtype == f64 ? INT64_MAX : INT32_MAX;
  // Adding to zero turns -0 into 0, so that the two tie.
  const Tile bits = bitcast(descending ? 0 - value : 0 + value, dtype == f64 ? i64 : i32);
  return where(isnan(value), largest, where(bits < 0, bits ^ largest, bits));
}

/// Keys, and the positions that they started from.
using Pairs = Values;

Pairs results_of(const ir::Op& loop) { return {loop.results[0], loop.results[1]}; }

/// One stage: each element meets its partner, and keeps the earlier or the later of the two.
Pairs exchange(ir::Builder& b, ArrayRef<Value*> own, Value* position, Value* run, Value* bit,
               function_ref<Value*(Value*)> partner) {
  Value *other_key = partner(own[0]), *other = partner(own[1]);
  Value* other_first =
      b.select(b.binary(Opcode::eq, other_key, own[0]), b.binary(Opcode::lt, other, own[1]),
               b.binary(Opcode::lt, other_key, own[0]));
  Value* sides = b.binary(Opcode::bit_xor, b.binary(Opcode::shr, position, bit),
                          b.binary(Opcode::shr, position, run));
  Value* wants_last = b.with_number(Opcode::ne, b.with_number(Opcode::bit_and, sides, 1), 0);
  Value* swaps = b.binary(Opcode::bit_xor, other_first, wants_last);
  return {b.select(swaps, other_key, own[0]), b.select(swaps, other, own[1])};
}

/// Partners known while compiling mostly meet in registers and shuffles.
Pairs unrolled_network(ir::Builder& b, Pairs pairs, const ir::Type& type, int axis) {
  for (int run = 1; run <= log2_of(type.shape[axis]); ++run)
    for (int bit = run - 1; bit >= 0; --bit)
      pairs = exchange(b, pairs, b.iota(type, axis), b.integer(i32, run), b.integer(i32, bit),
                       [&](Value* x) {
                         return b.value(Opcode::butterfly, x->type, x,
                                        ir::IndexBits{1U << (type.first_bit(axis) + bit)});
                       });
  return pairs;
}

/// A long axis has too many stages to unroll, so its partners meet through shared memory.
Pairs looped_network(ir::Builder& b, const Pairs& start, const ir::Type& type, int axis) {
  const auto merge = [&](ir::Builder& outer, Value* highest, ArrayRef<Value*> runs) {
    Value* run = outer.with_number(Opcode::add, highest, 1);
    const auto stage = [&](ir::Builder& inner, Value* step, ArrayRef<Value*> pairs) {
      Value* bit = inner.binary(Opcode::sub, highest, step);
      Value* flip =
          inner.binary(Opcode::shl, inner.integer(i32, int64_t{1} << type.first_bit(axis)), bit);
      Value* partners =
          inner.binary(Opcode::bit_xor, inner.iota_over(type, uint32_t(type.size() - 1)), flip);
      return exchange(inner, pairs, inner.iota(type, axis), run, bit, [&](Value* x) {
        return inner.value(Opcode::take, x->type, {x, partners});
      });
    };
    return results_of(outer.for_loop(run, runs, stage));
  };
  return results_of(b.for_loop(b.integer(i32, log2_of(type.shape[axis])), start, merge));
}

Ranked ranked(const Operand& x, int axis, bool descending) {
  ir::Builder b = builder(x);
  axis = checked_axis(axis, value_of(x)->type.rank(), b.at);
  const int64_t extent = value_of(x)->type.shape[axis];
  Value* values = b.with_extent(value_of(x), axis, padded(extent));
  const ir::Type type = values->type.with(i32);
  const int first = type.first_bit(axis);
  Value* keys = b.with_extent(value_of(sort_key(x, descending)), axis, padded(extent));
  if (extent < padded(extent)) {
    // The network needs the dead elements too. They lose every tie, since they start out last.
    const DType dtype = keys->type.dtype;
    keys = b.select(b.among_first(type.shape, axis, extent), keys,
                    b.constant(dtype, ir::convert(ir::from_double(INFINITY, f64), f64, dtype)));
  }
  const Pairs start = {keys, b.iota(type, axis)};
  constexpr int64_t longest_unrolled = 128;
  Value* order = (type.shape[axis] <= longest_unrolled ? unrolled_network(b, start, type, axis)
                                                       : looped_network(b, start, type, axis))[1];

  Value* moved = b.with_number(Opcode::mul, b.binary(Opcode::sub, order, b.iota(type, axis)),
                               int64_t{1} << first);
  Value* sources = b.binary(Opcode::add, b.iota_over(type, uint32_t(type.size() - 1)), moved);
  return {tile(b.with_extent(b.value(Opcode::take, values->type, {values, sources}), axis, extent)),
          tile(b.with_extent(order, axis, extent))};
}

} // namespace

Tile sort(const Operand& x, int axis, SortOptions options) {
  return ranked(x, axis, options.descending).values;
}

Tile argsort(const Operand& x, int axis, SortOptions options) {
  return ranked(x, axis, options.descending).indices;
}

Ranked topk(const Operand& x, int64_t k, int axis) {
  const Ranked all = ranked(x, axis, true);
  Shape shape = all.values.shape();
  int64_t& extent = shape[checked_axis(axis, count_of(shape), location(x))];
  if (k < 1 || k > extent) fail(location(x), "topk needs k to be from 1 to {}, not {}", extent, k);
  extent = k;
  const Tiles origin(shape.size(), 0);
  return {extract({all.values, location(x)}, origin, shape),
          extract({all.indices, location(x)}, origin, shape)};
}

} // namespace tilejit
