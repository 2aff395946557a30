// From one type to another: by value, by bits, and out of packed formats.
#include "operands.h"
#include "tilejit/elementwise.h"
#include "tilejit/reduce.h"
#include "tilejit/shape.h"

#include <cmath>

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

Tile to_whole_number(const Tile& x, Rounding rounding) {
  switch (rounding) {
  case Rounding::nearest: return round(x);
  case Rounding::down: return floor(x);
  case Rounding::up: return ceil(x);
  default: return x; // the cast truncates
  }
}

/// Whether `y`, which is `x` rounded to a float, lies above it, and whether below.
std::pair<Tile, Tile> sides(const Tile& y, const Tile& x) {
  const DType from = x.dtype();
  const Tile held = astype(y, arithmetic_type(y.dtype()));
  if (ir::is_float(from)) return {held > x, held < x};
  const double bound = std::ldexp(1, 8 * size_of(from) - ir::is_signed(from));
  const Tile back = astype(held, from);
  return {held >= bound || back > x, held < -bound || back < x};
}

/// Rounds to nearest, and steps to the next number where that went the wrong way.
Tile to_float(const Tile& x, DType dtype, Rounding rounding) {
  const Tile y = astype(x, dtype), bits = bitcast(y, integer_type(size_of(dtype), true));
  const auto [above, below] = sides(y, x);
  const Tile negative = bits < 0, too_large = where(negative, below, above);
  const int step = dtype == tf32 ? 1 << 13 : 1;
  if (rounding == Rounding::zero) return bitcast(where(too_large, bits - step, bits), dtype);
  Tile wrong = rounding == Rounding::down ? above : below;
  if (size_of(dtype) == 1) wrong = wrong && (too_large || abs(y) < astype(1e300, dtype));
  return bitcast(where(wrong, where(too_large, bits - step, bits + step), bits), dtype);
}

/// The fields of `width` bits in each word, lowest first, as integers of at least 32 bits.
Tile fields_of(const Tile& words, int width, Location at) {
  const int bytes = size_of(words.dtype()), count = 8 * bytes / width;
  const Shape shape = stretched(words.shape(), count, at);
  const Tile wide = astype(bitcast(words, integer_type(bytes, true)), bytes == 8 ? i64 : i32);
  return from_runs((in_runs(wide, 1, at) >> arange(count) * width) & ((int64_t{1} << width) - 1),
                   shape, at);
}

Tile joined(const Tile& parts, DType dtype, Location at) {
  const int bytes = size_of(parts.dtype()), count = size_of(dtype) / bytes;
  Shape shape = parts.shape();
  if (shape.empty() || shape.back() % count)
    fail(at, "cannot bitcast {} to {}: the last axis must have a multiple of {} elements",
         value_of(parts)->type.text(), dtype, count);
  shape.back() /= count;
  const DType word = integer_type(size_of(dtype), false);
  const Tile wide = in_runs(astype(bitcast(parts, integer_type(bytes, false)), word), count, at);
  const Tile words = reduce(wide << arange(count, word) * (8 * bytes), -1,
                            [](const Tile& a, const Tile& b) { return a | b; });
  return bitcast(from_runs(words, shape, at), dtype);
}

/// Both floats go straight into the fields of an f32.
Tile decoded(const Tile& field, Packed format) {
  switch (format) {
  case Packed::i4: return (field ^ 8) - 8;
  case Packed::e2m1: return bitcast((field & 7) << 22 | (field & 8) << 28, f32) * 0x1p126;
  case Packed::e8m0:
    return bitcast(where(field == 255, INT32_MAX, maximum(field << 23, 1 << 22)), f32);
  default: return field;
  }
}

} // namespace

Tile astype(const Operand& x, DType dtype) {
  ir::Builder b = builder(x);
  checked_dtype(dtype, b.at);
  if (const auto& literal = detail::Access::literal(x))
    return tile(b.constant(dtype, ir::convert(literal->bits, literal->dtype, dtype)));
  return tile(b.cast(value_of(x), dtype));
}

Tile astype(const Operand& x, DType dtype, CastOptions options) {
  if (!options.rounding) return astype(x, dtype);
  const auto& literal = detail::Access::literal(x);
  const DType from = literal ? literal->dtype : common_type(&x);
  if (checked_dtype(dtype, location(x)) == bool_ || (!ir::is_float(from) && !ir::is_float(dtype)))
    fail(location(x), "a cast from {} to {} does not round, and takes no rounding", from, dtype);
  if (from == bool_ || (ir::is_float(dtype) && options.rounding == Rounding::nearest))
    return astype(x, dtype);
  return at_line(location(x), [&] {
    const Tile exact = astype(x, arithmetic_type(from));
    return ir::is_float(dtype) ? to_float(exact, dtype, *options.rounding)
                               : astype(to_whole_number(exact, *options.rounding), dtype);
  });
}

Tile bitcast(const Operand& x, DType dtype) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  const int bytes = size_of(checked_dtype(dtype, b.at));
  if (bytes < size_of(value->type.dtype) &&
      (value->type.is_scalar() || (value->def && value->def->has_combiner())))
    value = Tracer::current(b.at).reconciled(b, value,
                                             integer_type(bytes, ir::is_signed(value->type.dtype)));
  const DType from = value->type.dtype;
  if (from == dtype) return tile(value);
  if (from == bool_ || dtype == bool_)
    fail(b.at, "cannot bitcast {} to {}: both must be numbers", from, dtype);
  if (size_of(from) == bytes) return tile(b.value(Opcode::bitcast, value->type.with(dtype), value));
  if (value->type.is_scalar())
    fail(b.at, "cannot bitcast a scalar {} to {}: a change of size needs an axis", from, dtype);
  return at_line(b.at, [&] {
    if (size_of(from) < bytes) return joined(tile(value), dtype, b.at);
    return bitcast(astype(fields_of(tile(value), 8 * bytes, b.at), integer_type(bytes, true)),
                   dtype);
  });
}

Tile unpack(const Operand& words, Packed format, DType dtype) {
  const Location at = location(words);
  const bool holds_floats = format == Packed::e2m1 || format == Packed::e8m0;
  if (const DType from = common_type(&words); !ir::is_integer(from))
    fail(at, "unpack takes integers, not {}; see bitcast", from);
  if (!ir::is_float(checked_dtype(dtype, at)) &&
      (holds_floats || dtype == bool_ || (format == Packed::i4 && !ir::is_signed(dtype))))
    fail(at, "{} cannot hold the numbers of this packed format", dtype);
  return at_line(at, [&] {
    const Tile fields = fields_of(tile(value_of(words)), format == Packed::e8m0 ? 8 : 4, at);
    return astype(decoded(astype(fields, i32), format), dtype);
  });
}

} // namespace tilejit
