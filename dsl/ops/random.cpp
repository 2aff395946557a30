// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), in the DSL itself.
#include "operands.h"
#include "tilejit/elementwise.h"
#include "tilejit/shape.h"

#include <numbers>

namespace tilejit {
namespace {

Tile as_u64(const Operand& x, const char* what) {
  if (const DType dtype = dsl::common_type(&x); !ir::is_integer(dtype))
    fail(dsl::location(x), "a random {} must be an integer, not {}", what, dtype);
  return astype(x, u64);
}

Tile low(const Tile& x) { return astype(x, u32); }
Tile high(const Tile& x) { return astype(x >> 32, u32); }

std::array<Tile, 4> philox(const Operand& seed, const Operand& counter) {
  const Tile key = as_u64(seed, "seed"), count = as_u64(counter, "counter"), zero = astype(0, u32);
  dsl::broadcast_shapes(key.shape(), count.shape(), dsl::location(seed));
  Tile key0 = low(key), key1 = high(key);
  std::array<Tile, 4> x = {low(count), high(count), zero, zero};
  for (int round = 0; round < 10; ++round) {
    const Tile first = astype(x[0], u64) * 0xD2511F53U, second = astype(x[2], u64) * 0xCD9E8D57U;
    x = {high(second) ^ x[1] ^ key0, low(second), high(first) ^ x[3] ^ key1, low(first)};
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return x;
}

Tile unit_interval(const Tile& bits) { return astype(bits >> 8, f32) * 0x1p-24; }

/// The radius and the angle of two normal numbers, after Box and Muller.
std::pair<Tile, Tile> polar(const Tile& first, const Tile& second) {
  return {sqrt(-2 * log(1 - unit_interval(first))), 2 * std::numbers::pi * unit_interval(second)};
}

Tile interleaved(const std::array<Tile, 4>& x, Location at) {
  const Shape shape = dsl::stretched(x[0].shape(), 4, at);
  Tile all = dsl::in_runs(x[0], 1, at);
  for (int i = 1; i < 4; ++i) all = where(arange(4) == i, dsl::in_runs(x[i], 1, at), all);
  return dsl::from_runs(all, shape, at);
}

} // namespace

Tile random_bits(const Operand& seed, const Operand& counter) {
  return dsl::at_line(dsl::location(seed), [&] { return philox(seed, counter)[0]; });
}

Tile random_uniform(const Operand& seed, const Operand& counter) {
  return dsl::at_line(dsl::location(seed),
                      [&] { return unit_interval(random_bits(seed, counter)); });
}

Tile random_normal(const Operand& seed, const Operand& counter) {
  return dsl::at_line(dsl::location(seed), [&] {
    const std::array<Tile, 4> x = philox(seed, counter);
    const auto [radius, angle] = polar(x[0], x[1]);
    return radius * cos(angle);
  });
}

Tile random_bits4(const Operand& seed, const Operand& counter) {
  const Location at = dsl::location(seed);
  return dsl::at_line(at, [&] { return interleaved(philox(seed, counter), at); });
}

Tile random_uniform4(const Operand& seed, const Operand& counter) {
  return dsl::at_line(dsl::location(seed),
                      [&] { return unit_interval(random_bits4(seed, counter)); });
}

Tile random_normal4(const Operand& seed, const Operand& counter) {
  const Location at = dsl::location(seed);
  return dsl::at_line(at, [&] {
    const std::array<Tile, 4> x = philox(seed, counter);
    const auto [r0, angle0] = polar(x[0], x[1]);
    const auto [r1, angle1] = polar(x[2], x[3]);
    return interleaved({r0 * cos(angle0), r0 * sin(angle0), r1 * cos(angle1), r1 * sin(angle1)},
                       at);
  });
}

} // namespace tilejit
