// Appended to a page's program, before its checks.
#include <numeric>
#include <random>

namespace checks {

namespace tj = tilejit;
using Numbers = std::vector<double>;

const tj::Device device = tj::Device::best();

Numbers host(const tj::Tensor& x) { return x.to_host<double>(); }

tj::Tensor random(const tj::Shape& shape) {
  static std::mt19937 generator;
  Numbers values(std::reduce(shape.begin(), shape.end(), 1L, std::multiplies()));
  for (double& x : values) x = std::uniform_real_distribution(-1.0, 1.0)(generator);
  return tj::Tensor::from_host(device, values, shape, tj::f16);
}

tj::Tensor poisoned(int rows, int columns) {
  return tj::Tensor::from_host(device, Numbers(rows * columns, NAN), {rows, columns}, tj::f16);
}

void require_near(const char* what, const tj::Tensor& found, const Numbers& expected) {
  const Numbers values = found.to_host<double>();
  for (size_t i = 0; i < values.size(); ++i)
    if (!(std::abs(values[i] - expected[i]) <= 3e-3 * std::max(0.1, std::abs(expected[i])) + 1e-4))
      throw tj::Error(std::string(what) + " is wrong at " + std::to_string(i));
}

Numbers product(const Numbers& a, const Numbers& b, size_t k) {
  const size_t n = b.size() / k;
  Numbers c(a.size() / k * n);
  for (size_t i = 0; i < c.size(); ++i)
    for (size_t l = 0; l < k; ++l) c[i] += a[i / n * k + l] * b[l * n + i % n];
  return c;
}

Numbers softmax_of(Numbers x, size_t width, double scale) {
  for (size_t row = 0; row < x.size(); row += width) {
    double total = 0;
    for (size_t i = row; i < row + width; ++i) total += x[i] = std::exp(x[i] * scale);
    for (size_t i = row; i < row + width; ++i) x[i] /= total;
  }
  return x;
}

} // namespace checks
