// Numbers ops in program order, so that a lifetime is an interval.
#pragma once

#include "analysis/uses.h"

namespace tilejit::codegen {

struct Interval {
  int first = 0, last = 0;
  bool overlaps(Interval other) const { return first <= other.last && other.first <= last; }
};

class Positions {
public:
  explicit Positions(const Block& block) { number(block); }

  /// From an op to the end of its regions.
  Interval of(const Op& op) const { return spans_.lookup(&op); }
  /// The same for whichever op of `block` holds `op`: a use in a loop lasts as long as the loop.
  Interval within(const Block& block, const Op& op) const { return of(op.ancestor_in(block)); }
  /// From a value's definition to its last use.
  Interval lifetime(const Value* value, const Uses& uses) const;
  int count() const { return next_; }

private:
  void number(const Block& block);

  DenseMap<const Op*, Interval> spans_;
  int next_ = 0;
};

/// Calls `visit` with each wgmma of `block` itself, and the wait that ends it: null if it is still
/// running when the block ends.
void for_each_wait(const Block& block, function_ref<void(const Op&, const Op*)> visit);

} // namespace tilejit::codegen
