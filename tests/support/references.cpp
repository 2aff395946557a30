#include "support/references.h"

namespace test {

Numbers product(const Tensor& a, const Tensor& b) {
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

} // namespace test
