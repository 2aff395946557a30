// How logical blocks map to CUDA blocks: which to pack together, and which tiles to split.
//
// There are three aims, in this order. Each access should run for a whole cache line. A block's
// tiles should fit its registers. And there should be enough blocks to fill the chip, each moving
// enough bytes to pay for starting it.
#pragma once

#include "analysis/addressing.h"
#include "analysis/bit_classes.h"
#include "launch_config.h"
#include "request.h"

namespace tilejit::codegen {

constexpr int64_t good_block_bytes = 8192;
constexpr int64_t most_block_elements = 16384;
constexpr int64_t blocks_to_fill_chip = 128;

/// How many trips of `loop` should run in lockstep; 1 if they may not.
int trips_to_pack(const Function& function, const Request& request, const Op& loop);
/// How many blocks should, along each axis; fewer if they `diverge` in their paths or slices.
std::array<int, 3> blocks_to_pack(const Function& function, const Request& request,
                                  bool diverge = false);

struct Split {
  BitClasses classes;
  /// The classes to take out of every tile, nearest in memory first. Empty to leave tiles whole.
  SmallVector<int> parts;
  GridPlan grid;
  std::string remark;
};
/// Completes `grid`, which says what has been packed.
Split choose_split(const Function& function, const Request& request, GridPlan grid, bool walks);

/// The accesses that move a good share of the largest one's bytes; largest first, then stores.
SmallVector<const Op*> major_accesses(const MemoryAnalysis& memory);

/// The elements that must stay together in a block however the largest tile is split.
int64_t indivisible_elements(const Function& function, const Facts& facts);

/// The view axis, and the elements along it, by which `access` moves when the variable grows by 1.
/// Of several axes, the one with the largest stride.
std::optional<ir::Window::Move> movement(const MemoryOp& access, const MemoryAnalysis& memory,
                                         function_ref<bool(const Value*)> is_variable);
std::optional<ir::Window::Move> movement(const MemoryOp& access, const MemoryAnalysis& memory,
                                         int grid_axis);

/// The grid's axes, so that blocks that run at the same time are neighbours in memory.
SmallVector<int, 4> block_order(const Function& function, const MemoryAnalysis& memory,
                                const GridPlan& grid, Distance between_parts);

} // namespace tilejit::codegen
