// The running softmax that every kind of attention keeps. Scores are in base 2, so that exp2 does
// for exp.
#pragma once

#include "checks.h"

#include <numbers>

namespace tilejit::kernels {

constexpr MathOptions fast = {.approx = true, .flush_to_zero = true};
constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Scores are `outer` times q·k, or under a cap `outer` times tanh(`inner` · q·k).
struct ScoreScales {
  double inner, outer;

  ScoreScales(const Checks& check, std::optional<float> given, float cap, int64_t size) {
    const double scale = given ? *given : 1 / std::sqrt(static_cast<double>(size));
    check.that(scale > 0 && std::isfinite(scale), "the scale must be positive and finite");
    check.that(cap >= 0 && std::isfinite(cap), "the soft cap must be finite, and not negative");
    inner = cap > 0 ? scale / cap : 1;
    outer = (cap > 0 ? cap : scale) * std::numbers::log2e;
  }
};

/// A window as a kernel takes it: too wide a one is cut, so that positions stay within i32.
inline int64_t checked_window(const Checks& check, int64_t window) {
  check.that(window >= 0, "the window must not be negative");
  return std::min<int64_t>(window, 1 << 30);
}

/// Along the last axis. A row that has seen only minus infinity has a total of 0.
struct RunningSoftmax {
  Tile top, total, decay;

  explicit RunningSoftmax(const Shape& rows)
      : top(full(rows, std::numeric_limits<float>::lowest(), f32)), total(zeros(rows, f32)),
        decay(total) {}

  /// The weights of `scores` times a positive `scale`. Earlier sums must then shrink by `decay`.
  Tile take(const Tile& scores, const Tile& scale) {
    const Tile new_top = maximum(top, max(scores, -1, {.keepdims = true}) * scale);
    Tile weights = exp2(fma(scores, scale, -new_top), fast);
    decay = exp2(top - new_top, fast);
    top = new_top;
    total = fma(total, decay, sum(weights, -1, {.keepdims = true}));
    return weights;
  }

  Tile normalized(const Tile& sums) const { return sums * where(total == 0, 0, 1 / total); }
  Tile log2_total() const { return top + log2(total); }
};

} // namespace tilejit::kernels
