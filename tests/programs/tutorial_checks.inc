// Appended to the tutorial's program: its functions against plain loops, on random data.
#include <random>

namespace checks {

using Numbers = std::vector<double>;

tj::Tensor random(const tj::Shape& shape) {
  static std::mt19937 generator;
  Numbers values(shape[0] * (shape.size() > 1 ? shape[1] : 1));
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

const bool all_hold = [] {
  const auto host = [](const tj::Tensor& x) { return x.to_host<double>(); };
  const tj::Tensor u = random({3000}), v = random({3000}), w = random({3000});
  Numbers sums = host(u), addends = host(v);
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += addends[i];
  add(u, v, w);
  require_near("add", w, sums);

  const tj::Tensor x = random({150, 64}), keys = random({200, 64}), values = random({200, 64});
  const tj::Tensor bias = random({200}), narrow = x.slice(1, 0, 50), shares = poisoned(150, 50);
  softmax(narrow, shares);
  require_near("softmax", shares, softmax_of(host(narrow), 50, 1));

  const tj::Tensor hidden = poisoned(150, 200), attended = poisoned(150, 64);
  const Numbers scores = product(host(x), host(keys.permute({1, 0})), 64), biases = host(bias);
  Numbers activations = scores;
  for (size_t i = 0; i < scores.size(); ++i) activations[i] = std::max(scores[i] + biases[i % 200], 0.0);
  tuned_linear(x, keys.permute({1, 0}), bias, hidden).launch(device.stream());
  require_near("linear", hidden, activations);

  attention(x, keys, values, attended);
  require_near("attention", attended, product(softmax_of(scores, 200, 0.125), host(values), 200));
  return true;
}();

} // namespace checks
