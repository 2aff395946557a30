// The model of shared memory. It holds, in this order: scratch, which ops reuse once its contents
// are dead; the rings, with as many stages as pay and fit; and their barriers.
#pragma once

#include "request.h"
#include "schedule/annotations.h"

namespace tilejit::codegen {

/// What an op needs in order to move elements between threads; no bytes if it needs none.
Scratch scratch_for(const Op& op, const Target& target, bool beside_rings, int cluster);

struct SharedMap {
  DenseMap<const Op*, int> scratch_offsets;
  int scratch_bytes = 0; ///< of one team
  struct Placed {
    Ring ring;
    int held; ///< the stages that the consumers hold at once; the producer works on the others
  };
  DenseMap<const Op*, Placed> rings;
  /// More than the target has if even the fewest stages do not fit.
  int bytes = 0;
};

SharedMap map_shared_memory(const Function& function, const Request& request, int blocks_per_sm);

} // namespace tilejit::codegen
