// The model of registers: what a kernel with products needs, and how its warps share the SM's.
#pragma once

#include "schedule/annotations.h"

namespace tilejit::codegen {

struct RegisterPlan {
  int needed = 0;    ///< by each consumer thread, at most
  int available = 0; ///< to each
  int launched = 0;  ///< threads, idle ones included
  Team consumers, producer;
  /// With fewer than `needed`, the assembler reads operands later. With fewer than this, it spills.
  int least = 0;
  /// Besides those, for outer loops. They spill first, so they are no reason to take the
  /// producer's.
  int nested = 0;
};

/// `may_reallocate` says whether the producer can give registers to the consumers.
RegisterPlan plan_registers(const Function& function, bool may_reallocate, int blocks_per_sm);

} // namespace tilejit::codegen
