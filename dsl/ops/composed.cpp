// Elementwise functions that are made of others.
#include "operands.h"
#include "tilejit/elementwise.h"

#include <cmath>
#include <numbers>

namespace tilejit {
namespace {

using namespace dsl;

/// Narrow floats and integers go through all the steps in f32, and are rounded once.
Tile on_floats(const Operand& x, function_ref<Tile(const Tile&)> function) {
  const DType dtype = common_type(&x, f32);
  return at_line(location(x), [&] {
    return astype(function(tile(widened(x, arithmetic_type(dtype), ""))), dtype);
  });
}

DType integers(const char* name, ArrayRef<const Operand*> operands) {
  const DType dtype = common_type(operands);
  if (!ir::is_integer(dtype))
    fail(location(*operands[0]), "{} takes integers, not {}; see bitcast", name, dtype);
  return dtype;
}

} // namespace

Tile clamp(const Operand& x, const Operand& lowest, const Operand& highest, NanOptions options) {
  const auto &low = detail::Access::literal(lowest), &high = detail::Access::literal(highest);
  if (low && high && ir::to_double(low->bits, low->dtype) > ir::to_double(high->bits, high->dtype))
    fail(location(x), "clamp takes the lower bound first, not {} and then {}",
         ir::number_text(low->bits, low->dtype), ir::number_text(high->bits, high->dtype));
  return minimum({maximum(x, lowest, options), location(x)}, highest, options);
}

Tile isinf(const Operand& x) {
  return Operand(abs(x), location(x)) == Operand(INFINITY, location(x));
}

Tile copysign(const Operand& magnitude, const Operand& sign) {
  const DType dtype = common_type({&magnitude, &sign}, f32), wide = arithmetic_type(dtype);
  const auto bits = [&](const Operand& x) {
    return bitcast(astype(x, wide), wide == f64 ? i64 : i32);
  };
  const int64_t rest = wide == f64 ? INT64_MAX : INT32_MAX;
  return at_line(location(magnitude), [&] {
    const Operand size(bits(magnitude) & rest, location(magnitude));
    return astype(bitcast(size | (bits(sign) & ~rest), wide), dtype);
  });
}

Tile sigmoid(const Operand& x) {
  return on_floats(x, [](const Tile& y) { return 1 / (1 + exp(-y)); });
}

Tile silu(const Operand& x) {
  return on_floats(x, [](const Tile& y) { return y / (1 + exp(-y)); });
}

Tile gelu(const Operand& x, GeluOptions options) {
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return on_floats(x, [&](const Tile& y) {
    const Tile step = options.tanh ? tanh(y * fma(y * y, slope * 0.044715, slope))
                                   : erf(y * (1 / std::numbers::sqrt2));
    return y * fma(step, 0.5, 0.5);
  });
}

Tile popcount(const Operand& x) {
  ir::Builder b = builder(x);
  return tile(
      b.cast(b.elementwise(ir::Opcode::popcount, widened(x, integers("popcount", &x), "")), i32));
}

Tile umulhi(const Operand& a, const Operand& b) {
  const DType dtype = integers("umulhi", {&a, &b});
  const int bytes = size_of(dtype);
  const auto bits = [&](const Operand& x) {
    return astype(astype(tile(widened(x, dtype, "")), integer_type(bytes, false)), u64);
  };
  return at_line(location(a), [&] {
    const Tile x = bits(a), y = bits(b), product = Operand(x, location(a)) * y;
    if (bytes < 8) return astype(product >> 8 * bytes, dtype);
    const Tile x0 = x & UINT32_MAX, x1 = x >> 32, y0 = y & UINT32_MAX, y1 = y >> 32;
    const Tile first = x1 * y0 + (x0 * y0 >> 32), second = x0 * y1 + (first & UINT32_MAX);
    return astype(x1 * y1 + (first >> 32) + (second >> 32), dtype);
  });
}

} // namespace tilejit
