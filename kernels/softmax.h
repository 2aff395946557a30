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
class RunningSoftmax {
public:
  /// Each row keeps several `totals`. With 8, a product's threads add only to their own.
  explicit RunningSoftmax(Shape rows, int totals = 1)
      : decay(zeros(rows, f32)), top_(full(rows, std::numeric_limits<float>::lowest(), f32)) {
    rows.back() = totals;
    totals_ = zeros(rows, f32);
  }

  /// The weights of `scores` times a positive `scale`. Earlier sums must then shrink by `decay`.
  Tile take(const Tile& scores, const Tile& scale) {
    // Weights may grow to 2^8 before the top moves, so nearly every decay is 1, and costs nothing.
    const Tile seen = max(scores, -1, {.keepdims = true}) * scale,
               top = where(seen > top_ + 8, seen, top_);
    Tile weights = exp2(fma(scores, scale, -top), fast);
    decay = exp2(top_ - top, fast);
    top_ = top;
    Shape dealt = totals_.shape();
    dealt.insert(dealt.end() - 1, -1);
    totals_ = fma(totals_, decay, sum(reshape(weights, dealt), -2));
    return weights;
  }

  Tile normalized(const Tile& sums) const { return sums * where(total() == 0, 0, 1 / total()); }
  Tile log2_total() const { return top_ + log2(total()); }

  Tile decay;

private:
  Tile total() const { return sum(totals_, -1, {.keepdims = true}); }

  Tile top_, totals_;
};

} // namespace tilejit::kernels
