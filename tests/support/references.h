// Plain loops that kernels are checked against.
#pragma once

#include "support/testing.h"

namespace test {

/// a·b, for matrices or batches of them.
Numbers product(const Tensor& a, const Tensor& b);

/// A random matrix, stored by rows or by columns.
inline Tensor matrix(int64_t rows, int64_t columns, tj::DType dtype, bool by_rows = true,
                     double size = 1) {
  return by_rows ? random({rows, columns}, dtype, -size, size)
                 : random({columns, rows}, dtype, -size, size).permute({1, 0});
}

} // namespace test
