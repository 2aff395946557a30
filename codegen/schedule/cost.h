// The cost model. It follows one warp through a lowered kernel to see how long that waits, and adds
// up what all warps ask of each of the SM's units. A block takes about as long as the slowest of
// these, and somewhat longer where several are close.
#pragma once

#include "request.h"
#include "schedule/registers.h"
#include "schedule/shared_memory.h"

namespace tilejit::codegen {

struct Estimate {
  /// For one tile, with every loop making the same number of trips. Infinite if it does not fit.
  double cycles = 0;
  bool spills = false;
  /// Whether it does not fit, or a loop's ring is too shallow for the producer to get ahead.
  bool lacks_shared_memory = false;
  /// The products in loops that nothing runs beside.
  SmallVector<const Op*> stalled_products;
  bool waits_for_loads = false;
  /// Whether a loop's ring has so few stages that a late fill stalls the loop.
  bool has_shallow_ring = false;
  /// Whether a block has an SM to itself, and about as much to do for threads as for tensor cores.
  bool is_balanced = false;
};

Estimate estimate(const Function& function, const Request& request, const RegisterPlan& registers,
                  const SharedMap& shared);

} // namespace tilejit::codegen
