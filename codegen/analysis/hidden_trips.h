// The trips at either end of a product's loop that a mask of indices hides whole, where the loop's
// range does not leave them out already.
#pragma once

#include "analysis/addressing.h"
#include "analysis/idle_trips.h"

namespace tilejit::codegen {

/// The sum of the terms, `slope` times the loop's counter, and a number within `bounds`.
struct LinearForm {
  /// Scalars from outside the loop, each with its factor.
  SmallVector<std::pair<Value*, int64_t>, 2> terms = {};
  int64_t slope = 0;
  Bounds bounds = {0, 0};
};

/// A comparison that is the same for all elements on a loop's first trips, and again on its last.
struct IndexTest {
  const Op* op;
  /// It rises from trip to trip, and the comparison gives `late` where it is positive.
  LinearForm gap = {};
  bool late = true;
  /// That holds if each of these stays within 32 bits.
  SmallVector<LinearForm, 2> narrow = {};
};

struct HiddenTrips {
  const Op* loop;
  bool are_last;
  /// All are settled on those trips.
  SmallVector<IndexTest, 1> tests;
  /// Without them, the trips may change the result.
  std::optional<Premises> premises;
  /// A mask of the axes of the grid along which it may be other trips.
  int axes = 0;

  /// A mask of the arguments that must hold only small numbers.
  uint64_t small_arguments() const;
};

std::vector<HiddenTrips> hidden_trips(const Function& function, const Facts& facts, bool fast_math);

} // namespace tilejit::codegen
