// Each block takes every so many rows, and keeps its own sums for the gradients of the weight and
// the bias. A second kernel adds those, in a fixed order.
#include "checks.h"

namespace tilejit::kernels {
namespace {

void walk_rows(View x, View weight, View grad_out, View grad_x, View parts, Scalar<float> epsilon,
               int64_t rows, int64_t width, bool centres) {
  const DType wide = parts.dtype();
  const Tile scale = astype(load(weight, {0}, {width}), wide);
  const auto mean = [&](const Tile& tile) {
    return sum(tile, 1, {.keepdims = true}) * (1.0 / double(width));
  };
  Tile for_weight = zeros({width}, wide), for_bias = zeros({width}, wide);
  for (const Tile i : range(bid(0), num_tiles(x, 0, rows), num_blocks(0))) {
    Tile values = astype(load(x, {i, 0}, {rows, width}), wide);
    const Tile grad = astype(load(grad_out, {i, 0}, {rows, width}), wide), scaled = grad * scale;
    if (centres) values -= mean(values);
    const Tile spread = mean(values * values) + epsilon;
    const Tile inverse = where(in_bounds(x, {i, 0}, {rows, 1}), rsqrt(spread), 0),
               normal = values * inverse;
    const Tile along = normal * mean(normal * scaled);
    store(grad_x, {i, 0},
          astype((scaled - (centres ? along + mean(scaled) : along)) * inverse, grad_x.dtype()));
    for_weight += sum(grad * normal, 0);
    for_bias += sum(grad, 0);
  }
  store(parts, {0, bid(0), 0}, for_weight);
  if (centres) store(parts, {1, bid(0), 0}, for_bias);
}

void add_parts(View parts, View grad_weight, View grad_bias, int count) {
  for (int which = 0; which < count; ++which) {
    const View& out = which == 0 ? grad_weight : grad_bias;
    Tile total = zeros({64, 32}, parts.dtype());
    for (const Tile i : range(num_tiles(parts, 1, 64)))
      total += load(parts, {which, i, bid(0)}, {64, 32});
    store(out, {bid(0)}, astype(sum(total, 0), out.dtype()));
  }
}

Call backward(const Checks& check, const Tensor& x, const Tensor& weight, const Tensor& grad_out,
              const Tensor& grad_x, const Tensor& grad_weight,
              const std::optional<Tensor>& grad_bias, float epsilon, Location at) {
  static const Kernel first("norm_backward", walk_rows), second("norm_backward_sums", add_parts);
  const int64_t width = check.row_width("x", x), columns = x.shape(1);
  check.floats("x", x);
  check.shape("weight", weight, {columns});
  check.shape("grad_out", grad_out, x.shape());
  check.shape("grad_x", grad_x, x.shape());
  check.shape("grad_weight", grad_weight, {columns});
  if (grad_bias) check.shape("grad_bias", *grad_bias, {columns});

  const int64_t rows = cdiv(4096, covering(width)), count = grad_bias ? 2 : 1;
  // The same on every GPU, and so is the order of the sums.
  constexpr int64_t most_blocks = 528;
  const int64_t blocks = std::clamp<int64_t>(cdiv(x.shape(0), rows), 1, most_blocks);
  const Temporary parts(x.device(), {count, blocks, columns},
                        accumulator_for(x.dtype(), grad_x.dtype()), at);
  return Call(first, {blocks, 1, 1, at}, x, weight, grad_out, grad_x, parts, epsilon, rows, width,
              grad_bias.has_value())
      .followed_by(Call(second, {cdiv(columns, 32), 1, 1, at}, parts, grad_weight,
                        grad_bias.value_or(grad_weight), count));
}

} // namespace

Call layer_norm_backward(const Tensor& x, const Tensor& weight, const Tensor& grad_out,
                         const Tensor& grad_x, const Tensor& grad_weight, const Tensor& grad_bias,
                         float epsilon, Location at) {
  return backward({"layer_norm_backward", at}, x, weight, grad_out, grad_x, grad_weight, grad_bias,
                  epsilon, at);
}

Call rms_norm_backward(const Tensor& x, const Tensor& weight, const Tensor& grad_out,
                       const Tensor& grad_x, const Tensor& grad_weight, float epsilon,
                       Location at) {
  return backward({"rms_norm_backward", at}, x, weight, grad_out, grad_x, grad_weight, {}, epsilon,
                  at);
}

} // namespace tilejit::kernels
