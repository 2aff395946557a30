// A block's step along K takes as long as the slower of its arithmetic and its loads, and the grid
// takes as many rounds as it has blocks for each SM. Large tiles load less for each operation;
// small ones fill the chip. Splitting K fills it too, at the price of a second kernel.
//
// Rates are for one SM of an H100.
#include "matmul_tiles.h"

#include "checks.h"
#include "chip.h"

namespace tilejit::kernels {
namespace {

constexpr double load_bytes_a_cycle = 52, store_bytes_a_cycle = 40, memory_bytes_a_cycle = 10;
constexpr double cycles_a_step = 40, cycles_a_kernel = 3500;

/// Two things that go on at once, though never perfectly.
double overlapped(double a, double b) { return std::max(a, b) + 0.1 * std::min(a, b); }

double multiply_adds_a_cycle(DType dtype, double m, double n, const Chip& chip) {
  // An instruction reads its operands from shared memory, which narrow tiles cannot pay for.
  if (!uses_tensor_cores(dtype))
    return (size_of(dtype) == 8 ? 48 : 100) * std::min(1.0, std::sqrt(m * n) / 110);
  return (chip.has_wgmma && m >= 64 ? 4096.0 : 2048.0) / size_of(dtype) * std::min(1.0, n / 96);
}

int64_t tiles_of(const Product& product, const Shape& tile) {
  return product.batch * cdiv(product.m, tile[0]) * cdiv(product.n, tile[1]);
}

double cycles(const Product& product, const Shape& tile, int64_t parts, const Chip& chip) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double m = real(tile[0]), n = real(tile[1]), k = real(tile[2]), terms = product.terms;
  const double bytes = size_of(product.dtype), sum_bytes = size_of(accumulator_for(product.dtype));

  const double step =
      overlapped(terms * m * n * k / multiply_adds_a_cycle(product.dtype, m, n, chip),
                 (m + terms * n) * k * bytes / load_bytes_a_cycle) +
      cycles_a_step;
  const double block = real(cdiv(cdiv(product.k, tile[2]), parts)) * step +
                       m * n * (parts > 1 ? sum_bytes : bytes) / store_bytes_a_cycle;
  const double byte_cycles = real(product.batch) / (memory_bytes_a_cycle * chip.sms);
  const double grid = overlapped(real(cdiv(tiles_of(product, tile) * parts, chip.sms)) * block,
                                 (real(product.m) + terms * real(product.n)) * real(product.k) *
                                     bytes * byte_cycles);
  if (parts == 1) return grid;
  // The partial sums are written and read again. Short loops fall short of the rates above.
  constexpr double doubt = 1.25;
  return doubt * grid + cycles_a_kernel +
         2 * real(parts * product.m) * real(product.n) * sum_bytes * byte_cycles;
}

std::vector<Shape> feasible_tiles(const Product& product, const Chip& chip) {
  const int64_t bytes = size_of(product.dtype);
  const bool on_tensor_cores = uses_tensor_cores(product.dtype),
             is_wgmma = chip.has_wgmma && on_tensor_cores;
  int64_t most_elements = is_wgmma ? 32768 : bytes == 8 ? 8192 : 16384;
  // Storing an element at a time takes registers too.
  if (on_tensor_cores && !product.has_aligned_result) most_elements /= 2;
  const int stages = is_wgmma && product.terms == 1 ? 4 : 3;
  std::vector<Shape> tiles;
  for (int64_t m = is_wgmma && product.m > 32 ? 64 : 16; m <= 256; m *= 2)
    for (int64_t n = 16; n <= 256 && m * n <= most_elements; n *= 2)
      for (int64_t row_bytes = 64; row_bytes <= (is_wgmma && m < 64 ? 512 : 256); row_bytes *= 2) {
        // The rest of shared memory stages the result.
        if (stages * (m + product.terms * n) * row_bytes > chip.shared_bytes * 6 / 7) continue;
        // Scalar steps are unrolled, and long ones overflow the instruction cache.
        if (!on_tensor_cores && m * n * row_bytes > 16384 * 128) continue;
        tiles.push_back({m, n, row_bytes / bytes});
      }
  return tiles;
}

} // namespace

Shape best_tile(const Product& product, Device device, int parts_allowed) {
  const Chip& chip = Chip::of(device);
  Shape best;
  double fewest = 0;
  for (const Shape& tile : feasible_tiles(product, chip))
    for (const int parts : {1, 2, 3, 4, 6, 8, 16, most_parts}) {
      if (parts > 1 && (parts > parts_allowed || tiles_of(product, tile) * parts > chip.sms)) break;
      const double estimate = cycles(product, tile, parts, chip);
      if (!best.empty() && estimate >= fewest) continue;
      best = {tile[0], tile[1], tile[2], parts};
      fewest = estimate;
    }
  return best;
}

} // namespace tilejit::kernels
