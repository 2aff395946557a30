// How threads go through a load, a store or an atomic.
#pragma once

#include "analysis/addressing.h"
#include "analysis/uses.h"
#include "schedule/annotations.h"

namespace tilejit::codegen {

/// Whether an atomic is a sum of floats that nothing waits for, which has forms of its own.
bool adds_without_reply(const MemoryOp& atomic, const Uses& uses, const Target& target);
/// `found`, with only the vectors that the atomic has.
Addressing atomic_addressing(const MemoryOp& atomic, Addressing found, const Uses& uses,
                             const Target& target);

/// The layout in which an access is fastest.
Layout preferred_layout(const MemoryOp& access, const Addressing& addressing, int thread_bits,
                        uint32_t crossed);
/// How `access` runs with its tile in `layout`.
Access plan_access(const MemoryOp& access, const MemoryAnalysis& memory,
                   const Addressing& addressing, const Layout& layout);
/// Whether `layout` wastes so much of each sector that converting the tile is the better deal.
bool coalesces_poorly(const Addressing& addressing, const Layout& layout, const Layout& preferred,
                      int element_bytes);
/// `layout`, with lanes and registers swapped so that each thread holds whole vectors.
Layout with_whole_vectors(const Addressing& addressing, Layout layout);

/// Whether lanes hold neighbouring vectors of a few elements each. Loading those one by one, where
/// they are misaligned, costs the L1 no more than a conversion would, and needs no barrier.
bool holds_whole_vectors(const Addressing& addressing, const Layout& layout, int element_bytes);

} // namespace tilejit::codegen
