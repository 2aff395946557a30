// Picks the tile of a matrix product from a model of its time.
#pragma once

#include "tilejit/device.h"
#include "tilejit/dtype.h"

namespace tilejit::kernels {

struct Product {
  std::int64_t batch, m, n, k;
  int terms; ///< the products that share A
  DType dtype;
};

/// {M, N, K}
Shape best_tile(const Product& product, Device device);

} // namespace tilejit::kernels
