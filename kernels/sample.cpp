// Top-k and top-p sampling with no sort and no scan. Each cut is searched for, from sums over
// a row that stays in registers; and sums are what the compiler can spread over several blocks.
#include "checks.h"

#include <limits>

namespace tilejit::kernels {
namespace {

/// The largest number of `bits` bits at which the sum of `terms` `holds`. It must hold for all
/// below that too. Each pass tries three numbers, since its time goes on waiting for other blocks.
Tile search(int bits, const std::function<Tile(const Tile&)>& terms,
            const std::function<Tile(const Tile&)>& holds) {
  const auto add = [](const Tiles& x, const Tiles& y) {
    return Tiles{x[0] + y[0], x[1] + y[1], x[2] + y[2]};
  };
  Tile found = 0;
  for (const Tile bit : range((bits - 1) & ~1, -1, -2)) {
    const Tile step = 1 << bit;
    const Tiles totals = reduce(
        {terms(found + step), terms(found + 2 * step), terms(found + 3 * step)}, all_axes, add);
    for (const Tile& total : totals) found += where(holds(total), step, 0);
  }
  return found;
}

/// Keeps the fewest of the largest weights whose `measure` adds up to `wanted`.
Tile cut(const Tile& weights, const Tile& measure, const Tile& wanted) {
  // Weights lie from 0 to 1, where floats have 30 bits and the order of integers.
  const Tile keys = bitcast(weights, i32);
  const Tile lowest = search(
      30, [&](const Tile& key) { return where(keys >= key, measure, 0); },
      [&](const Tile& total) { return total >= wanted; });
  return where(keys >= lowest, weights, 0);
}

void draw(View logits, View uniforms, View out, Scalar<float> coldness, Scalar<int> top_k,
          Scalar<float> top_p, int64_t width, bool cuts_k, bool cuts_p) {
  const Tile row = bid(0), column = arange(width);
  const Tile x = astype(
      load(logits, {row, 0}, {width}, {.padding = std::numeric_limits<double>::quiet_NaN()}), f32);
  const Tile top = max(x),
             powers = exp((x - top) * coldness, {.approx = true, .flush_to_zero = true});
  Tile weights = where(x == top, 1, maximum(powers, 0)); // NaN, and so the padding, gives 0
  if (cuts_k) weights = cut(weights, 1, top_k);
  if (cuts_p) weights = cut(weights, weights, top_p * sum(weights));

  const Tile share = astype(load(uniforms, {row}, {}), f32) * sum(weights);
  const Tile drawn = search(
      std::countr_zero(static_cast<std::uint64_t>(covering(width))),
      [&](const Tile& place) { return where(column < place, weights, 0); },
      [&](const Tile& total) { return total <= share; });
  store(out, {row}, minimum(drawn, max(where(weights > 0, column, 0))));
}

} // namespace

Call sample(const Tensor& logits, const Tensor& uniforms, const Tensor& out,
            SamplingOptions options, Location at) {
  static const Kernel kernel("sample", draw);
  const Checks check("sample", at);
  const int64_t width = coarse(check.row_width("logits", logits));
  check.floats("logits", logits);
  check.that(logits.shape(1) > 0, "logits has no columns");
  check.shape("uniforms", uniforms, {logits.shape(0)});
  check.floats("uniforms", uniforms);
  check.shape("out", out, {logits.shape(0)});
  check.positions("out", out, width);
  check.that(options.temperature >= 0 && options.top_k >= 0,
             "temperature and top_k cannot be negative");
  check.that(options.top_p > 0 && options.top_p <= 1, "top_p must be above 0, and at most 1");
  const int64_t top_k = options.top_k < logits.shape(1) ? options.top_k : 0;
  return {kernel,
          {logits.shape(0), 1, 1, at},
          logits,
          uniforms,
          out,
          1 / std::abs(options.temperature),
          top_k,
          options.top_p,
          width,
          top_k > 0,
          options.top_p < 1};
}

} // namespace tilejit::kernels
