// Decides, once, the layout that each op works in.
//
// Ops and tiles form a graph whose edges say how one's layout gives the other's. Layouts spread
// from the most demanding ops outward: first from every mma, then from the largest and widest
// access that is still without one. They spread only where nothing is left to choose: into the
// operand of a broadcast and the result of a reduction, but not the other way.
#pragma once

#include "plan/planning.h"

namespace tilejit::codegen {

class LayoutGraph {
public:
  LayoutGraph(const Function& function, const Plan& plan, const MemoryAnalysis& memory);

  /// Whether a tile comes cheaply from scalars alone, and so is made again in each user's layout.
  bool is_regenerated(const Value* value) const { return regeneration_cost_.count(value); }
  /// `node` is an op, or a tile that is not regenerated.
  Layout layout_of(const void* node) const;
  /// What an access would choose if it were alone.
  Layout preferred(const Op& access) const { return preferred_.lookup(&access); }
  Layout default_layout(int bits, uint32_t crossed = 0) const;

private:
  struct Edge {
    const void* to;
    LinearMap map;
  };

  void find_regenerated(const Op& op);
  void connect(const Op& op);
  void connect(const void* from, const void* to, const LinearMap& map);
  void spread(ArrayRef<std::pair<const void*, Layout>> seeds);

  int thread_bits_;
  DenseMap<const Value*, int> regeneration_cost_;
  DenseMap<const void*, SmallVector<Edge, 2>> edges_;
  DenseMap<const void*, Layout> layouts_;
  DenseMap<const Op*, Layout> preferred_;
};

} // namespace tilejit::codegen
