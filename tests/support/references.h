// Plain loops that kernels are checked against.
#pragma once

#include "support/testing.h"

namespace test {

/// a·b, for matrices or batches of them.
inline Numbers product(const Tensor& a, const Tensor& b) {
  const Numbers x = numbers(a), y = numbers(b);
  const int64_t m = a.shape(-2), k = a.shape(-1), n = b.shape(-1),
                rows = a.rank() == 3 ? a.shape(0) * m : m;
  Numbers sums(rows * n);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t p = 0; p < k; ++p)
      for (int64_t column = 0; column < n; ++column)
        sums[row * n + column] += x[row * k + p] * y[(row / m * k + p) * n + column];
  return sums;
}

/// A random matrix, stored by rows or by columns.
inline Tensor matrix(int64_t rows, int64_t columns, tj::DType dtype, bool by_rows = true,
                     double size = 1) {
  return by_rows ? random({rows, columns}, dtype, -size, size)
                 : random({columns, rows}, dtype, -size, size).permute({1, 0});
}

} // namespace test
