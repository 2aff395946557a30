// A block owns a row. It walks it once for the loss, and again, mostly from cache, for the
// gradient.
#include "checks.h"

#include <limits>

namespace tilejit::kernels {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

void walk_row(View logits, View targets, View losses, View grad_losses, View grad_logits,
              int64_t width, bool has_gradient) {
  const DType wide = accumulator_for(logits.dtype(), losses.dtype());
  const MathOptions quick = {.approx = wide == f32, .flush_to_zero = wide == f32};
  const Tile row = bid(0), target = load(targets, {row}, {}), pieces = num_tiles(logits, 1, width);
  const auto piece = [&](const Tile& j) {
    return astype(load(logits, {row, j}, {width}, {.padding = -infinity}), wide);
  };

  // A finite start keeps pieces that are wholly masked from giving NaN.
  Tile top = full({},
                  wide == f32 ? std::numeric_limits<float>::lowest()
                              : std::numeric_limits<double>::lowest(),
                  wide);
  Tile total = zeros({}, wide);
  for (const Tile j : range(pieces)) {
    const Tile x = piece(j), next = maximum(top, max(x));
    total = total * exp(top - next) + sum(exp(x - next, quick));
    top = next;
  }
  const Tile counts = target >= 0 && target < logits.shape(1);
  const Tile loss = top - astype(load(logits, {row, target}, {}), wide) + log(total);
  store(losses, {row}, astype(where(counts, loss, 0), losses.dtype()));
  if (!has_gradient) return;

  const Tile scale = astype(load(grad_losses, {row}, {}), wide), unit = scale / total;
  for (const Tile j : range(pieces)) {
    const Tile share = exp(piece(j) - top, quick) * unit;
    const Tile gradient = where(j * width + arange(width) == target, share - scale, share);
    store(grad_logits, {row, j}, astype(where(counts, gradient, 0), grad_logits.dtype()));
  }
}

Call checked_call(const Tensor& logits, const Tensor& targets, const Tensor& losses,
                  const Tensor& grad_losses, const Tensor& grad_logits, bool has_gradient,
                  Location at) {
  static const Kernel kernel("cross_entropy", walk_row);
  const Checks check("cross_entropy", at);
  check.rank("logits", logits, 2);
  check.that(is_float(logits.dtype()) && size_of(logits.dtype()) > 1,
             "logits must hold floats of 16 bits or more");
  check.shape("targets", targets, {logits.shape(0)});
  check.positions("targets", targets, logits.shape(1));
  check.shape("losses", losses, targets.shape());
  check.floats("losses", losses);
  check.shape("grad_losses", grad_losses, targets.shape());
  check.shape("grad_logits", grad_logits, logits.shape());
  check.floats("grad_logits", grad_logits);
  return {kernel,      {logits.shape(0), 1, 1, at},
          logits,      targets,
          losses,      grad_losses,
          grad_logits, std::min<int64_t>(covering(logits.shape(1)), 16384),
          has_gradient};
}

} // namespace

Call cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& losses, Location at) {
  return checked_call(logits, targets, losses, targets, logits, false, at);
}

Call cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& losses,
                   const Tensor& grad_losses, const Tensor& grad_logits, Location at) {
  return checked_call(logits, targets, losses, grad_losses, grad_logits, true, at);
}

} // namespace tilejit::kernels
