// Chooses the tile that a launch computes, and how many blocks share a tile's trips. This is the
// one choice that depends on a launch's exact sizes, so it is made at launch, and selects a
// variant.
#pragma once

#include "analysis/hidden_trips.h"
#include "analysis/misaligned.h"
#include "schedule/palette.h"

namespace tilejit::codegen {

class Tiler {
public:
  /// Null if there is nothing to choose.
  static std::unique_ptr<Tiler> of(std::unique_ptr<Function> function, const Request& request);

  /// How many sides of a product it may change.
  int free_sides() const { return count_of(sides_); }

  /// All that a choice depends on.
  struct Sizes {
    ForAxes<int64_t> tiles; ///< as written; trips are -1 if they cannot be told
    /// Where a free axis ends, if a tensor's edge ends it; else 0.
    ForAxes<int64_t> ends = {};
    uint64_t straddling = 0; ///< as in Cut
    /// By how many trips the first and the last block along a ragged side differ.
    int64_t raggedness = 0;
    bool has_whole_sources = false;                 ///< as in Tiling
    auto operator<=>(const Sizes&) const = default; // NOLINT(modernize-use-nullptr)
  };
  Sizes measure(function_ref<ir::Bits(const ir::Input&)> input) const;

  struct Choice {
    int shares = 1;
    /// For the one kernel, or for each of the two.
    std::array<Tiling, 2> tilings = {};
    std::array<GridFacts, 2> grids = {};
    /// The bytes of each partial result in the workspace.
    SmallVector<size_t, 2> partial_bytes = {};
  };
  /// One that is `portable` needs no workspace, and is right for any sizes.
  Choice choose(const Sizes& sizes, bool portable, Palettes& palettes) const;

  /// A mask of the arguments that are read so often that copies with aligned rows pay.
  uint64_t worth_aligning(function_ref<ir::Bits(const ir::Input&)> input) const;

  /// A mask of those whose scan would let so many hidden trips be left out that it pays.
  uint64_t worth_scanning(function_ref<ir::Bits(const ir::Input&)> input) const;

  /// Those of the workspace's tensors, which follow the kernel's own arguments.
  SmallVector<ArgumentFacts, 2> workspace_facts() const;

private:
  Tiler(std::unique_ptr<Function> function, const Request& request);

  struct Scored {
    Cut cut;
    double cycles;
  };
  /// With one side fixed, or gathers, the kernel does more than the model sees, and its author may
  /// know better.
  bool favours_source() const { return sides_.size() == 1 || model_.gathers(); }
  double elements_of(int argument, function_ref<ir::Bits(const ir::Input&)> input) const;
  SmallVector<int> extents_to_try(const Sizes& sizes, int axis) const;
  int64_t length_of(const Sizes& sizes, int axis) const;
  Cut cut_with(const Sizes& sizes, ForAxes<int> extents) const;
  Cut deepened(const Sizes& sizes, ForAxes<int> extents) const;
  void add_ways(Cut cut, bool may_share, std::vector<Scored>& found) const;
  SmallVector<int64_t> shares_to_try(const Cut& cut) const;
  std::vector<Scored> candidates(const Sizes& sizes, bool may_share) const;
  Shade shade_of(const Cut& cut) const;
  std::vector<Palette::Times> sample_rows(Sizes sizes, bool may_share) const;
  Cut from_palette(const Sizes& sizes, bool may_share, Palettes& palettes) const;

  void add_combine(const Sizes& sizes, const Cut& cut, Choice& choice) const;

  std::unique_ptr<Function> function_;
  Target target_;
  KernelOptions options_;
  Uses uses_;
  FreeAxes free_;
  SmallVector<Partial> partials_;
  TileModel model_;
  Facts facts_;
  SmallVector<MisalignedOperand, 2> misaligned_;
  std::vector<HiddenTrips> awaiting_scan_;
  ForAxes<int> written_ = {};
  /// The grid's free axes that are sides of products.
  SmallVector<int, 2> sides_;
  int ragged_side_ = -1;
};

} // namespace tilejit::codegen
