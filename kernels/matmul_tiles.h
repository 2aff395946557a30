// Picks the tile of a matrix product from a model of its time.
#pragma once

#include "tilejit/device.h"
#include "tilejit/dtype.h"

namespace tilejit::kernels {

struct Product {
  std::int64_t batch, m, n, k;
  int terms; ///< the products that share A
  DType dtype;
  bool has_aligned_result;
};

constexpr int most_parts = 32;

/// {M, N, K, the parts of K}
Shape best_tile(const Product& product, Device device, int parts_allowed);

} // namespace tilejit::kernels
