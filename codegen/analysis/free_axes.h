// The axes along which a program's tile could just as well have another extent.
//
// In `load(a, {bid(0), k}, {128, 64})`, a block steps 128 rows on from the one before. If no op
// combines or moves elements along those rows, the program says the same of each row of the whole
// grid, and where one block ends is of no account. The same goes for a loop's counter, if nothing
// but products cross its axis, and those only add.
//
// A *guard* is a branch outside all loops that has no other side and no results, as `return_if`
// makes.
#pragma once

#include "analysis/addressing.h"
#include "analysis/bit_classes.h"
#include "analysis/uses.h"

namespace tilejit::codegen {

/// The three axes of the grid, and then the main loop's counter.
constexpr int loop_axis = 3, stepped_axes = 4;

struct FreeAxis {
  Value* variable = nullptr;
  int64_t extent = 0; ///< 0 if the axis is not free
  /// Its place in each tile that has it, and in each access.
  DenseMap<const void*, int> places;
  DenseSet<const Value*> dependents;
  /// If the tiles reach the ends of these extents, a longer tile does no harm beyond them: nothing
  /// is stored there, or only zeros are added. Empty if it may.
  SmallVector<ir::Input> limits;
  /// The loads in loops that step along it, each with the extent that it walks from the start.
  SmallVector<std::pair<Op*, ir::Input>, 2> sources;
  /// For each guard that it steers, whether that lets later blocks through rather than earlier.
  DenseMap<const Op*, bool> guards;
  /// The reductions across it whose results an atomic only goes on combining.
  DenseSet<const Op*> reductions;
  /// Whether it sets the main loop's trips, as under a causal mask. At most one axis does.
  bool is_ragged = false;
  std::string obstacle;

  /// How much it grows with each step of the variable, if that is a known constant.
  std::optional<int64_t> slope_of(const Value* scalar) const;
  int place_in(const void* node) const {
    const auto found = places.find(node);
    return found == places.end() ? -1 : found->second;
  }
};

struct FreeAxes {
  /// The function must have one `block_id` for each axis, as its first ops.
  FreeAxes(const Function& function, const Uses& uses);

  /// The first loop that carries values and lies in no region but those of guards, or null.
  static Op* main_loop(const Function& function);

  Op* loop;
  std::array<FreeAxis, stepped_axes> axes;
};

/// How far an access's element moves with each step along an axis of its tile, if that is even.
std::optional<ir::Window::Move> move_along(const MemoryOp& access, int tile_axis);

} // namespace tilejit::codegen
