// The loop scheduler: the order of a loop's ops, and which of them run a trip late.
//
// In attention, a product feeds some arithmetic, which feeds a second product, and each waits for
// the one before. Put off by a trip, the second has nothing to wait for, and runs on the tensor
// cores while the threads do the arithmetic:
//
//     as written    first(j)      between(j)    second(j)
//     scheduled     first(j + 1)  second(j)     between(j + 1)
//
// Only the dependence graph is consulted. An Overlap names the ops to start early; all that those
// need is early too, and all else follows them.
#pragma once

#include "analysis/addressing.h"
#include "schedule/candidate.h"

namespace tilejit::codegen {

struct LoopOrder {
  std::vector<Op*> ops;
  /// Those that belong to the trip before, and the carried values that only they keep up.
  DenseSet<const Op*> late = {};
  DenseSet<const Value*> late_carried = {};
};

/// Empty if the overlap does not apply to this loop, which must be an innermost one.
std::optional<LoopOrder> order_loop(const Op& loop, Overlap overlap, const MemoryAnalysis& memory);

} // namespace tilejit::codegen
