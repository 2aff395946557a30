// The two halves of regrouping, and the measures that they share.
//
// The cost model has three aims, in this order. Each access should run for a whole cache line. A
// block's tiles should fit its registers. And there should be enough blocks to fill the chip, each
// moving enough bytes to pay for starting it.
#pragma once

#include "plan/planning.h"

namespace tilejit::codegen {

constexpr int64_t good_block_bytes = 8192;
constexpr int64_t most_block_elements = 16384;
constexpr int64_t blocks_to_fill_chip = 128;

/// The accesses that move a good share of the largest one's bytes; largest first, then stores.
SmallVector<const Op*> major_accesses(const MemoryAnalysis& memory);

void pack_loops(Function& function, Plan& plan);
void pack_blocks(Function& function, Plan& plan);
/// Returns how far apart neighbouring parts are, in the first major access.
Distance split_tiles(Function& function, Plan& plan);

/// The elements that must stay together in a block however the largest tile is split.
int64_t indivisible_elements(const Function& function, const Plan& plan);

/// The view axis, and the elements along it, by which `access` moves when the variable grows by 1.
/// Of several axes, the one with the largest stride.
std::optional<ir::Window::Move> movement(const MemoryOp& access, const MemoryAnalysis& memory,
                                         function_ref<bool(const Value*)> is_variable);
std::optional<ir::Window::Move> movement(const MemoryOp& access, const MemoryAnalysis& memory,
                                         int grid_axis);

} // namespace tilejit::codegen
