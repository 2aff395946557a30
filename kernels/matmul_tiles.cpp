// A block's step along K takes as long as the slower of its arithmetic and its loads, and the grid
// takes as many rounds as it has blocks for each SM. Large tiles load less for each operation;
// small ones fill the chip.
#include "matmul_tiles.h"

#include "checks.h"
#include "chip.h"

namespace tilejit::kernels {
namespace {

/// Multiply-adds an SM does in a cycle.
double arithmetic_rate(DType dtype, const Chip& chip) {
  if (!uses_tensor_cores(dtype)) return size_of(dtype) == 8 ? 48 : 100;
  return (chip.has_wgmma ? 4096.0 : 2048.0) / size_of(dtype);
}

double cycles(const Product& product, const Shape& tile, const Chip& chip) {
  constexpr double load_bytes_a_cycle = 52, store_bytes_a_cycle = 40, cycles_a_step = 40;
  const auto m = static_cast<double>(tile[0]), n = static_cast<double>(tile[1]),
             k = static_cast<double>(tile[2]);
  const double bytes = size_of(product.dtype), terms = product.terms;
  // An instruction reads its operands from shared memory, which narrow tiles cannot pay for.
  const double efficiency = uses_tensor_cores(product.dtype)
                                ? std::min(1.0, n / 96)
                                : std::min(1.0, std::sqrt(m * n) / 110);
  const double arithmetic = terms * m * n * k / (arithmetic_rate(product.dtype, chip) * efficiency);
  const double loads = (m + terms * n) * k * bytes / load_bytes_a_cycle;
  const double step =
      std::max(arithmetic, loads) + 0.1 * std::min(arithmetic, loads) + cycles_a_step;
  const int64_t rounds =
      cdiv(product.batch * cdiv(product.m, tile[0]) * cdiv(product.n, tile[1]), chip.sms);
  return static_cast<double>(rounds) * (static_cast<double>(cdiv(product.k, tile[2])) * step +
                                        m * n * bytes / store_bytes_a_cycle);
}

} // namespace

Shape best_tile(const Product& product, Device device) {
  const Chip& chip = Chip::of(device);
  const int64_t bytes = size_of(product.dtype);
  const bool is_wgmma = chip.has_wgmma && uses_tensor_cores(product.dtype);
  const int64_t most_elements = is_wgmma ? 32768 : bytes == 8 ? 8192 : 16384;
  Shape best;
  double fewest = 0;
  for (int64_t m = is_wgmma ? 64 : 16; m <= 256; m *= 2)
    for (int64_t n = 16; n <= 256 && m * n <= most_elements; n *= 2)
      for (int64_t row_bytes = 64; row_bytes <= 256; row_bytes *= 2) {
        // Three stages, and room to stage the result.
        if (3 * (m + product.terms * n) * row_bytes > chip.shared_bytes * 6 / 7) continue;
        // Scalar steps are unrolled, and long ones overflow the instruction cache.
        if (!uses_tensor_cores(product.dtype) && m * n * row_bytes > 16384 * 128) continue;
        const Shape tile = {m, n, row_bytes / bytes};
        const double estimate = cycles(product, tile, chip);
        if (best.empty() || estimate < fewest) std::tie(best, fewest) = std::pair(tile, estimate);
      }
  return best;
}

} // namespace tilejit::kernels
