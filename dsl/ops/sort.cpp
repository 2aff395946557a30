// Sorting as a bitonic network over the bits of an axis.
#include "operands.h"
#include "tilejit/elementwise.h"
#include "tilejit/reduce.h"
#include "tilejit/shape.h"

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

Value* partner(ir::Builder& b, Value* x, int bit) {
  return b.value(Opcode::butterfly, x->type, x, bit);
}

Ranked ranked(const Operand& x, int axis, bool descending) {
  ir::Builder b = builder(x);
  Value* values = value_of(x);
  const ir::Type type = values->type.with(i32);
  axis = checked_axis(axis, type.rank(), b.at);
  const int first = type.first_bit(axis), bits = log2_of(type.shape[axis]);
  const auto has_bit = [&](int bit) {
    return b.with_number(Opcode::ne, b.iota_over(type, bit < bits ? 1U << (first + bit) : 0), 0);
  };

  Value *keys = value_of(sort_key(x, descending)), *order = b.iota(type, axis);
  for (int run = 1; run <= bits; ++run)
    for (int bit = run - 1; bit >= 0; --bit) {
      Value *other_keys = partner(b, keys, first + bit), *other = partner(b, order, first + bit);
      Value* other_first =
          b.select(b.binary(Opcode::eq, other_keys, keys), b.binary(Opcode::lt, other, order),
                   b.binary(Opcode::lt, other_keys, keys));
      Value* wants_last = b.binary(Opcode::bit_xor, has_bit(bit), has_bit(run));
      Value* swaps = b.binary(Opcode::bit_xor, other_first, wants_last);
      keys = b.select(swaps, other_keys, keys);
      order = b.select(swaps, other, order);
    }

  Value* moved = b.with_number(Opcode::mul, b.binary(Opcode::sub, order, b.iota(type, axis)),
                               int64_t{1} << first);
  Value* sources = b.binary(Opcode::add, b.iota_over(type, uint32_t(type.size() - 1)), moved);
  return {tile(b.value(Opcode::take, values->type, {values, sources})), tile(order)};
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
  if (!is_power_of_two(k) || k > extent)
    fail(location(x), "topk needs k to be a power of two up to {}, not {}", extent, k);
  extent = k;
  const Tiles origin(shape.size(), 0);
  return {extract({all.values, location(x)}, origin, shape),
          extract({all.indices, location(x)}, origin, shape)};
}

} // namespace tilejit
