// A program may work out its tile's coordinates from one block number: by division, or in some
// order that suits the L2. If a launch's blocks reach each point of a box once, that box will do as
// the grid, and its axes can be given other tiles.
#pragma once

#include "analysis/uses.h"

namespace tilejit::codegen {

class FlatGrid {
public:
  explicit FlatGrid(const Function& function);
  explicit FlatGrid(std::unique_ptr<Function> function) : FlatGrid(*function) {
    owned_ = std::move(function);
  }

  /// One for each axis of the new grid. Empty if the block ids are plain, or serve for more.
  ArrayRef<Value*> coordinates() const { return coordinates_; }

  /// All that a launch's coordinates depend on, starting with its grid.
  using Key = SmallVector<ir::Bits, 24>;
  Key key(function_ref<ir::Bits(const ir::Input&)> input) const;
  /// Tries every block.
  std::optional<std::array<int64_t, 3>> box(const Key& key) const;

private:
  struct Step {
    const Value* value;
    SmallVector<int, 3> operands; ///< places in `steps_`
    bool varies;                  ///< from block to block
    bool is_in_key = false;
  };
  /// Returns its place, or -1 if the host cannot compute it.
  int add(const Value* value, int depth = 64);
  bool only_gives_coordinates(const Value* value, const Uses& uses,
                              DenseSet<const Value*>& seen) const;
  static ir::Bits evaluate(const Step& step, ArrayRef<ir::Bits> known);

  const Function& function_;
  std::unique_ptr<Function> owned_;
  Values coordinates_;
  std::vector<Step> steps_;
  DenseMap<const Value*, int> places_;
};

} // namespace tilejit::codegen
