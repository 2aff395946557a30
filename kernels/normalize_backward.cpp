// Each block takes every so many rows, and keeps its own sums for the gradients of the weight and
// the bias. A second kernel adds those, in a fixed order.
#include "checks.h"

namespace tilejit::kernels {
namespace {

/// Beyond this many bytes of sums, registers do not hold them beside a row.
constexpr int64_t most_kept = 32768;

Tile mean(const Tile& rows) {
  return sum(rows, 1, {.keepdims = true}) * (1.0 / double(rows.shape(1)));
}

/// Tile `i` of the rows of x.
struct Normalised {
  Normalised(const View& x, const Tile& i, const Shape& shape, DType wide, const Tile& epsilon,
             bool centres) {
    values = astype(load(x, {i, 0}, shape), wide);
    centre = centres ? mean(values) : zeros({shape[0], 1}, wide);
    if (centres) values -= centre;
    inverse = where(in_bounds(x, {i, 0}, {shape[0], 1}), rsqrt(mean(values * values) + epsilon), 0);
    values *= inverse;
  }
  /// That of x, from that of `values`.
  Tile gradient(const Tile& scaled, bool centres) const {
    const Tile along = values * mean(values * scaled);
    return (scaled - (centres ? along + mean(scaled) : along)) * inverse;
  }

  Tile values, centre, inverse;
};

void walk_rows(View x, View weight, View grad_out, View grad_x, View parts, Scalar<float> epsilon,
               int64_t rows, int64_t width, bool centres) {
  const DType wide = parts.dtype();
  const Tile scale = astype(load(weight, {0}, {width}), wide);
  Tile for_weight = zeros({width}, wide), for_bias = zeros({width}, wide);
  for (const Tile i : range(bid(0), num_tiles(x, 0, rows), num_blocks(0))) {
    const Tile grad = astype(load(grad_out, {i, 0}, {rows, width}), wide);
    const Normalised normal(x, i, {rows, width}, wide, epsilon, centres);
    store(grad_x, {i, 0}, astype(normal.gradient(grad * scale, centres), grad_x.dtype()));
    for_weight += sum(grad * normal.values, 0);
    for_bias += sum(grad, 0);
  }
  store(parts, {0, bid(0), 0}, for_weight);
  if (centres) store(parts, {1, bid(0), 0}, for_bias);
}

// Wide rows take three kernels, of which only the last overwrites anything that the others read.
void measure_row(View x, View statistics, Scalar<float> epsilon, int64_t width, bool centres) {
  const Normalised normal(x, bid(0), {1, width}, statistics.dtype(), epsilon, centres);
  store(statistics, {bid(0), 0}, cat(normal.centre, normal.inverse, 1));
}

void walk_columns(View x, View grad_out, View statistics, View grad_weight, View grad_bias,
                  bool centres) {
  Tile for_weight = zeros({16, 128}, statistics.dtype()), for_bias = for_weight;
  for (const Tile i : range(num_tiles(x, 0, 16))) {
    const auto get = [&](const View& from) {
      return astype(load(from, {i, bid(0)}, {16, 128}), statistics.dtype());
    };
    for_weight += get(grad_out) * (get(x) - load(statistics, {i, 0}, {16, 1})) *
                  load(statistics, {i, 1}, {16, 1});
    for_bias += get(grad_out);
  }
  store(grad_weight, {bid(0)}, astype(sum(for_weight, 0), grad_weight.dtype()));
  if (centres) store(grad_bias, {bid(0)}, astype(sum(for_bias, 0), grad_bias.dtype()));
}

void differentiate_row(View x, View weight, View grad_out, View grad_x, Scalar<float> epsilon,
                       DType wide, int64_t width, bool centres) {
  const Tile scaled = astype(load(grad_out, {bid(0), 0}, {1, width}), wide) *
                      astype(load(weight, {0}, {width}), wide);
  const Normalised normal(x, bid(0), {1, width}, wide, epsilon, centres);
  store(grad_x, {bid(0), 0}, astype(normal.gradient(scaled, centres), grad_x.dtype()));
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

  const DType wide = accumulator_for(x.dtype(), grad_x.dtype());
  if (width * size_of(wide) > most_kept) {
    static const Kernel measure("norm_backward_statistics", measure_row),
        sums("norm_backward_columns", walk_columns), last("norm_backward_row", differentiate_row);
    const Temporary statistics(x.device(), {x.shape(0), 2}, wide, at);
    const Grid each_row(x.shape(0), 1, 1, at);
    const bool centres = grad_bias.has_value();
    return Call(measure, each_row, x, statistics, epsilon, width, centres)
        .followed_by(Call(sums, {cdiv(columns, 128), 1, 1, at}, x, grad_out, statistics,
                          grad_weight, grad_bias.value_or(grad_weight), centres))
        .followed_by(
            Call(last, each_row, x, weight, grad_out, grad_x, epsilon, wide, width, centres));
  }

  const int64_t rows = cdiv(4096, covering(width)), count = grad_bias ? 2 : 1;
  // The same on every GPU, and so is the order of the sums.
  constexpr int64_t most_blocks = 528;
  const int64_t blocks = std::clamp<int64_t>(cdiv(x.shape(0), rows), 1, most_blocks);
  const Temporary parts(x.device(), {count, blocks, columns}, wide, at);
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
