#include "checks.h"

#include <cmath>
#include <numeric>

namespace tilejit::kernels {
namespace {

constexpr int64_t per_block = 2048;

void update(View parameter, View gradient, View means, View squares, const Tile& piece,
            const Tiles& numbers) {
  const Tile &decay = numbers[0], &rate1 = numbers[1], &rate2 = numbers[2], &step_size = numbers[3],
             &correction = numbers[4], &epsilon = numbers[5];
  const DType wide = accumulator_for(parameter.dtype());
  const auto get = [&](const View& x) { return astype(load(x, {piece}, {per_block}), wide); };
  const auto put = [&](const View& x, const Tile& tile) {
    store(x, {piece}, astype(tile, x.dtype()));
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

using Number = Scalar<double>;

void update_one(View parameter, View gradient, View means, View squares, Number decay, Number rate1,
                Number rate2, Number step_size, Number correction, Number epsilon) {
  update(parameter, gradient, means, squares, bid(0),
         {decay, rate1, rate2, step_size, correction, epsilon});
}

/// The pieces of all the tensors are dealt out to the blocks in turn.
void update_all(Views parameters, Views gradients, Views means, Views squares, Number decay,
                Number rate1, Number rate2, Number step_size, Number correction, Number epsilon) {
  Tile first = astype(bid(0), i64);
  for (const Tile i : range(parameters.size())) {
    const Tile pieces = num_tiles(parameters[i], 0, per_block);
    for (const Tile piece : range(first, pieces, num_blocks(0)))
      update(parameters[i], gradients[i], means[i], squares[i], piece,
             {decay, rate1, rate2, step_size, correction, epsilon});
    first = mod(first - pieces, num_blocks(0));
  }
}

/// Checks what both forms share, and returns a function that makes their calls.
auto call_maker(const Checks& check, std::array<size_t, 4> lengths, int64_t step,
                const AdamWOptions& o) {
  check.that(lengths[0] > 0 && std::ranges::count(lengths, lengths[0]) == 4,
             "the four lists must have one length, of at least 1");
  check.that(step >= 1, "steps count from 1");
  check.that(o.beta1 >= 0 && o.beta1 < 1 && o.beta2 >= 0 && o.beta2 < 1,
             "beta1 and beta2 must lie in [0, 1)");
  return [=](const Kernel& kernel, const Grid& grid, const auto&... tensors) {
    return Call(kernel, grid, tensors..., 1 - o.learning_rate * o.weight_decay, 1 - o.beta1,
                1 - o.beta2, o.learning_rate / (1 - std::pow(o.beta1, step)),
                1 / std::sqrt(1 - std::pow(o.beta2, step)), o.epsilon);
  };
}

void check_entry(const Checks& check, const std::string& list, size_t i, const Tensor& x,
                 const Shape& shape) {
  const std::string name = list + "[" + std::to_string(i) + "]";
  check.shape(name.c_str(), x, shape);
  check.floats(name.c_str(), x);
}

} // namespace

Call adamw(const TensorList& parameters, const TensorList& gradients, const TensorList& means,
           const TensorList& squares, int64_t step, AdamWOptions options, Location at) {
  static const Kernel kernel("adamw", update_all);
  const Checks check("adamw", at);
  const std::vector<Tensor>&p = parameters.tensors(), &g = gradients.tensors(),
        &m = means.tensors(), &s = squares.tensors();
  const auto call = call_maker(check, {p.size(), g.size(), m.size(), s.size()}, step, options);
  int64_t pieces = 0;
  for (size_t i = 0; i < p.size(); ++i) {
    for (const auto& [name, list] :
         {std::pair("parameters", &p), {"gradients", &g}, {"means", &m}, {"squares", &s}})
      check_entry(check, name, i, (*list)[i], {p[i].size()});
    pieces += cdiv(p[i].size(), per_block);
  }
  return call(kernel, {std::min(pieces, 16 * sm_count(p[0].device())), 1, 1, at}, parameters,
              gradients, means, squares);
}

Call adamw(const std::vector<Tensor>& parameters, const std::vector<Tensor>& gradients,
           const std::vector<Tensor>& means, const std::vector<Tensor>& squares, int64_t step,
           AdamWOptions options, Location at) {
  static const Kernel kernel("adamw", update_one);
  const Checks check("adamw", at);
  const auto call = call_maker(
      check, {parameters.size(), gradients.size(), means.size(), squares.size()}, step, options);
  std::optional<Call> all;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& first = parameters[i];
    // In the order of memory, so that channels-last weights are one axis too.
    std::vector<int> axes(first.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::stable_sort(axes.begin(), axes.end(),
                     [&](int a, int b) { return first.strides()[a] > first.strides()[b]; });
    const auto flat = [&](const std::string& list, const Tensor& x) {
      check_entry(check, list, i, x, first.shape());
      return x.permute(axes).reshape({x.size()}, at);
    };
    const Call one =
        call(kernel, {cdiv(first.size(), per_block), 1, 1, at}, flat("parameters", first),
             flat("gradients", gradients[i]), flat("means", means[i]), flat("squares", squares[i]));
    all = all ? all->followed_by(one) : one;
  }
  return *all;
}

} // namespace tilejit::kernels
