#include "checks.h"

#include <cmath>
#include <numeric>

namespace tilejit::kernels {
namespace {

constexpr int64_t per_block = 2048;

void update(View parameter, View gradient, View means, View squares, Scalar<double> decay,
            Scalar<double> rate1, Scalar<double> rate2, Scalar<double> step_size,
            Scalar<double> correction, Scalar<double> epsilon) {
  const DType wide = accumulator_for(parameter.dtype());
  const auto get = [&](const View& x) { return astype(load(x, {bid(0)}, {per_block}), wide); };
  const auto put = [](const View& x, const Tile& tile) {
    store(x, {bid(0)}, astype(tile, x.dtype()));
  };
  const auto towards = [&](const Tile& from, const Tile& to, const Tile& rate) {
    return fma(to - from, astype(rate, wide), from);
  };
  const Tile old = get(parameter), grad = get(gradient);
  const Tile mean = towards(get(means), grad, rate1),
             square = towards(get(squares), grad * grad, rate2);
  const Tile size = fma(sqrt(square), astype(correction, wide), astype(epsilon, wide));
  put(parameter, old * astype(decay, wide) - astype(step_size, wide) * mean / size);
  put(means, mean);
  put(squares, square);
}

} // namespace

Call adamw(const std::vector<Tensor>& parameters, const std::vector<Tensor>& gradients,
           const std::vector<Tensor>& means, const std::vector<Tensor>& squares, int64_t step,
           AdamWOptions options, Location at) {
  static const Kernel kernel("adamw", update);
  const Checks check("adamw", at);
  const size_t count = parameters.size();
  check.that(count > 0 && gradients.size() == count && means.size() == count &&
                 squares.size() == count,
             "the four lists must have one length, of at least 1");
  check.that(step >= 1, "steps count from 1");
  const auto [rate, beta1, beta2, epsilon, weight_decay] = options;
  check.that(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1,
             "beta1 and beta2 must lie in [0, 1)");

  std::optional<Call> all;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& first = parameters[i];
    // In the order of memory, so that channels-last weights are one axis too.
    std::vector<int> axes(first.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::stable_sort(axes.begin(), axes.end(),
                     [&](int a, int b) { return first.strides()[a] > first.strides()[b]; });
    const auto flat = [&](const std::string& list, const Tensor& x) {
      const std::string name = list + "[" + std::to_string(i) + "]";
      check.shape(name.c_str(), x, first.shape());
      check.floats(name.c_str(), x);
      return x.permute(axes).reshape({x.size()}, at);
    };
    const Call one(kernel, {cdiv(first.size(), per_block), 1, 1, at}, flat("parameters", first),
                   flat("gradients", gradients[i]), flat("means", means[i]),
                   flat("squares", squares[i]), 1 - rate * weight_decay, 1 - beta1, 1 - beta2,
                   rate / (1 - std::pow(beta1, step)), 1 / std::sqrt(1 - std::pow(beta2, step)),
                   epsilon);
    all = all ? all->followed_by(one) : one;
  }
  return *all;
}

} // namespace tilejit::kernels
