// The tile that a launch really computes, where that is not the one in the source.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

namespace tilejit::codegen {

struct Tiling {
  /// For each axis of the grid, and then for the main loop: the new extent, or 0 to leave it.
  std::array<int, 4> extents = {};
  /// A mask of the axes along which no tensor's edge stops a longer tile.
  int masked = 0;
  /// An axis along which two neighbours form a cluster, and fetch what they share once; or -1.
  int paired_axis = -1;
  /// Whether two warpgroups take alternate tiles, so that one multiplies during the other's
  /// epilogue.
  bool alternates = false;
  /// Whether no source of a new tile ends before what is stored does.
  bool has_whole_sources = false;
  /// Whether the grid's axes are the coordinates that the source works out from its block ids.
  bool unflattens = false;
  /// Where blocks share the main loop's trips, one kernel leaves their partial results in a
  /// workspace, and a second combines them and does all that follows the loop.
  enum class Phase : std::uint8_t { whole, partial, combine } phase = Phase::whole;
  /// The rows of a workspace are multiples of this many elements.
  static constexpr int workspace_run = 8;

  auto operator<=>(const Tiling&) const = default; // NOLINT(modernize-use-nullptr)
};

} // namespace tilejit::codegen
