// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), in the DSL itself.
#include "operands.h"
#include "tilejit/elementwise.h"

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

} // namespace

Tile random_bits(const Operand& seed, const Operand& counter) { return philox(seed, counter)[0]; }

Tile random_uniform(const Operand& seed, const Operand& counter) {
  return unit_interval(random_bits(seed, counter));
}

Tile random_normal(const Operand& seed, const Operand& counter) {
  const std::array<Tile, 4> x = philox(seed, counter);
  return sqrt(-2 * log(1 - unit_interval(x[0]))) * cos(2 * std::numbers::pi * unit_interval(x[1]));
}

} // namespace tilejit
