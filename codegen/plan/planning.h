// The decisions that weigh costs, apart from the passes that carry them out.
#pragma once

#include "analysis/addressing.h"
#include "analysis/uses.h"
#include "plan/plan.h"

namespace tilejit::codegen {

/// Chooses how logical blocks map to CUDA blocks, and packs and splits the program to match.
void regroup(Function& function, Plan& plan);

/// Chooses the threads that hold tiles, and with them the layouts that each mma needs.
void choose_threads(const Function& function, Plan& plan);

/// Unrolls as much as the registers hold and NVRTC can compile quickly.
void limit_code_size(Function& function, Plan& plan);
/// Places the cuts that `limit_code_size` found necessary, once every op is in its place.
void cut_into_sections(const Function& function, Plan& plan);
/// A rough count.
int instructions_an_element(const Op& op);

/// The layout in which an access is fastest.
Layout preferred_layout(const MemoryOp& access, const Addressing& addressing, int thread_bits,
                        uint32_t crossed);
/// How `access` runs with its tile in `layout`.
AccessPlan plan_access(const MemoryOp& access, const MemoryAnalysis& memory, const Layout& layout);
/// Whether `layout` wastes so much of each sector that converting the tile is the better deal.
bool coalesces_poorly(const Addressing& addressing, const Layout& layout, const Layout& preferred,
                      int element_bytes);

/// `layout`, with lanes and registers traded so that each thread holds whole vectors.
Layout with_whole_vectors(const Addressing& addressing, Layout layout);

/// The values that a producer cannot compute for itself.
DenseSet<const Value*> beyond_producer(const Function& function, const Uses& uses,
                                       const MemoryAnalysis& memory);
bool producer_can_fetch(const MemoryOp& load, const MemoryAnalysis& memory,
                        const DenseSet<const Value*>& beyond);

/// Why TMA cannot move a tile whose rows are the index bits `inner`; empty if it can.
std::string why_not_tma(const MemoryOp& access, const MemoryAnalysis& memory,
                        ArrayRef<uint32_t> inner, ArrayRef<uint32_t> outer);
/// Cuts the tile into boxes of these bits, and adds their tensor map to the plan.
BoxPlan plan_boxes(const MemoryOp& access, ArrayRef<uint32_t> inner, ArrayRef<uint32_t> outer,
                   Plan& plan);
/// Has each warp stage its part of a store in shared memory for TMA, if that is possible.
void try_tma_store(const MemoryOp& store, const MemoryAnalysis& memory, AccessPlan& access,
                   Plan& plan);

/// Sizes and places rings, staging and scratch.
void allocate_shared(const Function& function, Plan& plan);

/// The most elements in any tile that threads hold.
int64_t largest_tile(const Function& function);

/// Beyond this, an accumulator does not fit in the registers of an SM.
constexpr int64_t max_accumulator = 32768;

} // namespace tilejit::codegen
