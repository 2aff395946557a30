#include "support/testing.h"
#include "tilejit/kernels.h"

#include <numeric>

namespace {

using namespace test;
namespace kernels = tj::kernels;

TEST_CASE("cross_entropy, alone and with its gradient in place") {
  constexpr int64_t rows = 4, columns = 20001;
  Numbers x = numbers(random({rows, columns}, tj::f32, -8, 8));
  std::fill_n(x.begin(), 17000, -INFINITY);
  const Numbers labels = {19000, 0, -100, columns - 1}, scales = {1, 0.5, 1, -2};
  Numbers expected(rows), gradient(x.size());
  for (const int64_t row : {0, 1, 3}) {
    const double* v = &x[row * columns];
    double total = 0;
    for (int64_t j = 0; j < columns; ++j) total += std::exp(v[j]);
    expected[row] = std::log(total) - v[int64_t(labels[row])];
    for (int64_t j = 0; j < columns; ++j)
      gradient[row * columns + j] =
          (std::exp(v[j]) / total - (double(j) == labels[row])) * scales[row];
  }
  const Tensor logits = tensor(x, {rows, columns}), targets = tensor(labels, tj::i64);
  const Tensor losses = poisoned({rows}), again = poisoned({rows});
  kernels::cross_entropy(logits, targets, losses).launch(stream());
  kernels::cross_entropy(logits, targets, again, tensor(scales), logits).launch(stream());
  CHECK_VALUES(losses, expected, 1e-5);
  CHECK_VALUES(again, expected, 1e-5);
  CHECK_VALUES(logits, gradient, 3e-7);
  check_error("targets must hold i32 or i64",
              [&] { (void)kernels::cross_entropy(logits, losses, losses); });
}

TEST_CASE("the gradients of the norms agree with finite differences") {
  constexpr int64_t columns = 37;
  int64_t rows = 150, copies = 1;
  SUBCASE("narrow") {}
  // A row that is repeated keeps its statistics, and so its gradients.
  SUBCASE("too wide to keep sums beside") { rows = 18, copies = 230; }
  const auto repeated = [&](const Numbers& values) {
    Numbers all;
    for (size_t i = 0; i < values.size() * copies; ++i)
      all.push_back(values[i / (columns * copies) * columns + i % columns]);
    return all;
  };
  const auto widened = [&](const Tensor& narrow) {
    tj::Shape shape = narrow.shape();
    shape.back() *= copies;
    return tensor(repeated(numbers(narrow)), shape);
  };
  const Tensor x = random({rows, columns}), weight = random({columns}),
               grad = random({rows, columns});
  const Numbers w = numbers(weight), g = numbers(grad);
  for (const bool centres : {true, false}) {
    Numbers v = numbers(x), for_x(v.size()), for_weight(columns), for_bias(columns);
    const auto normal = [&](int64_t row) {
      Numbers y(&v[row * columns], &v[row * columns] + columns);
      const double mean = centres ? std::reduce(y.begin(), y.end()) / columns : 0;
      for (double& e : y) e -= mean;
      const double size =
          std::sqrt(std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / columns + 0.01);
      for (double& e : y) e /= size;
      return y;
    };
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t row = i / columns;
      for_weight[i % columns] += g[i] * normal(row)[i % columns];
      for_bias[i % columns] += g[i];
      for (const double h : {1e-5, -1e-5}) {
        const double kept = std::exchange(v[i], v[i] + h);
        const Numbers y = normal(row);
        for (int64_t j = 0; j < columns; ++j)
          for_x[i] += y[j] * w[j] * g[row * columns + j] / (2 * h);
        v[i] = kept;
      }
    }
    const Tensor xs = widened(x), weights = widened(weight), grads = widened(grad),
                 dx = poisoned(xs.shape()), dw = poisoned(weights.shape()),
                 db = poisoned(dw.shape());
    (centres ? kernels::layer_norm_backward(xs, weights, grads, dx, dw, db, 0.01F)
             : kernels::rms_norm_backward(xs, weights, grads, dx, dw, 0.01F))
        .launch(stream());
    CHECK_VALUES(dx, repeated(for_x), 1e-5);
    CHECK_VALUES(dw, repeated(for_weight), 2e-5);
    if (centres) CHECK_VALUES(db, repeated(for_bias), 2e-5);
  }
}

TEST_CASE("adamw") {
  bool is_one_launch = false;
  SUBCASE("a launch for each") {}
  SUBCASE("one launch") { is_one_launch = true; }
  const auto list = [&](double low) {
    return std::vector{random({5000}, tj::f32, low, 1),
                       is_one_launch ? random({9001}, tj::f32, low, 1)
                                     : random({3, 8, 5}, tj::f32, low, 1).permute({0, 2, 1})};
  };
  const std::vector<Tensor> parameters = list(-1), gradients = list(-1), means = list(-1),
                            squares = list(0.1);
  std::vector<Numbers> expected;
  for (size_t i = 0; i < 2; ++i) {
    Numbers p = numbers(parameters[i]), g = numbers(gradients[i]), m = numbers(means[i]),
            v = numbers(squares[i]);
    for (size_t j = 0; j < p.size(); ++j) {
      m[j] = 0.9 * m[j] + 0.1 * g[j];
      v[j] = 0.999 * v[j] + 0.001 * g[j] * g[j];
      p[j] -= 0.5 * (0.01 * p[j] +
                     m[j] / (1 - 0.729) / (std::sqrt(v[j] / (1 - std::pow(0.999, 3))) + 1e-8));
    }
    expected.insert(expected.end(), {p, m, v});
  }
  const auto step = [](const auto&... lists) {
    kernels::adamw(lists..., 3, {.learning_rate = 0.5}).launch(stream());
  };
  using List = tj::TensorList;
  is_one_launch ? step(List(parameters), List(gradients), List(means), List(squares))
                : step(parameters, gradients, means, squares);
  for (size_t i = 0; i < 6; ++i)
    CHECK_VALUES((std::array{parameters, means, squares}[i % 3][i / 3]), expected[i], 1e-6);
  check_error("means[0] must have shape [5000]",
              [&] { (void)kernels::adamw({means[0]}, {means[0]}, {means[1]}, {means[0]}, 1); });
}

} // namespace
