// Whether, of several trips in a row on which some comparisons are settled, the first does all that
// they do. In attention, once `column <= row` is false throughout:
//
//     s = -inf    top = m    p = exp(s - top) = 0    decay = exp(m - top) = 1    acc += 0 · v
//
// That takes a finite `m` and a finite `v`. Each other kind of `m` is tried too: with an infinite
// one the first trip leaves NaN, and the second changes nothing. `v` becomes a premise.
#pragma once

#include "common.h"

#include <llvm/ADT/SetVector.h>

namespace tilejit::codegen {

/// No cast of a number up to this, the largest f16, overflows in 16 bits or more.
constexpr double largest_small = 65504;

struct Premises {
  /// Loads that must hold no NaN, and nothing beyond `largest_small`.
  llvm::SmallSetVector<const Op*, 2> small;
  /// Scalars from outside the loop that must be positive and finite.
  llvm::SmallSetVector<Value*, 2> positive;
};

/// Empty if that cannot be shown. `settled` has what each comparison gives for all its elements.
std::optional<Premises> idle_after_one(const Op& loop, ArrayRef<std::pair<const Op*, bool>> settled,
                                       bool fast_math);

} // namespace tilejit::codegen
