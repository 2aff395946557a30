// What the tensor memory accelerator can move, and in which boxes.
#pragma once

#include "analysis/addressing.h"
#include "schedule/annotations.h"

namespace tilejit::codegen {

struct BoxesOrWhyNot {
  Boxes boxes;
  std::string obstacle = {};
};

/// The largest boxes, of up to `most_bits` index bits, that give this layout in shared memory.
BoxesOrWhyNot plan_boxes(const MemoryOp& access, const MemoryAnalysis& memory,
                         const SharedLayout& layout, int most_bits = 32);

/// A store, or an atomic sum with no reply, for which each warp puts its own part in shared memory,
/// a box at a time.
struct TmaStore : BoxesOrWhyNot {
  SharedLayout slot = {};
};
TmaStore plan_tma_store(const MemoryOp& store, const MemoryAnalysis& memory, const Access& access,
                        bool is_persistent);

} // namespace tilejit::codegen
