// Decides, once, the layout that each op works in.
//
// Ops and tiles form a graph whose edges say how one's layout gives the other's. Layouts spread
// from the most demanding ops outward: first from every accumulator, then from the operands that
// stay in registers, then from sorts, then from the largest and widest access that is still without
// one. They spread only where nothing is left to choose: into the operand of a broadcast and the
// result of a reduction, but not the other way.
#pragma once

#include "analysis/uses.h"
#include "request.h"
#include "schedule/tma.h"

namespace tilejit::codegen {

class LayoutGraph {
public:
  LayoutGraph(const Function& function, const Request& request);

  /// Whether a tile comes cheaply from scalars alone, and so is made again in each user's layout.
  bool is_regenerated(const Value* value) const { return regeneration_cost_.count(value); }
  /// `node` is an op of `block`, or a tile there that is not regenerated.
  Layout layout_of(const void* node, const Block& block) const;
  static Layout default_layout(int bits, const Block& block, uint32_t crossed = 0);

  /// An access keeps the layout that reached it, unless another saves more than converting costs.
  Access plan_access(const MemoryOp& access) const;

  const MemoryAnalysis memory;

private:
  struct Edge {
    const void* to;
    LinearMap map;
  };
  using Seed = std::pair<const void*, Layout>;

  Addressing addressing(const MemoryOp& access) const;
  const Op* misaligned_in_loops() const;
  void find_regenerated(const Op& op);
  void connect(const Op& op);
  void connect(const void* from, const void* to, const LinearMap& map);
  void spread(ArrayRef<Seed> seeds);

  const Target& target_;
  const Uses uses_;
  int64_t largest_;
  bool multiplies_, is_copy_, widens_rows_;
  const DenseSet<const Op*> beside_vectors_;
  DenseMap<const Value*, int> regeneration_cost_;
  DenseMap<const void*, SmallVector<Edge, 2>> edges_;
  DenseMap<const void*, Layout> layouts_;
  DenseMap<const Op*, Layout> preferred_;
};

} // namespace tilejit::codegen
