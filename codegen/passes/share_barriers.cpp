// Waiting on a barrier costs a warp as long as several mma.sync. Rings that cp.async fills, and
// that are acquired together and released together, need only one pair of barriers: the last
// ring's, since a thread arrives there after all its earlier copies too.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// For each ring, the op after which its stage is released.
DenseMap<int64_t, const Op*> release_points(const Block& block) {
  DenseMap<int64_t, const Op*> points;
  const Op* previous = nullptr;
  for (const Op* op : block.ops) {
    if (op->opcode == Opcode::ring_release)
      points[op->get<ir::Count>().value] = previous;
    else
      previous = op;
  }
  return points;
}

void share_in(Block& block, Plan& plan) {
  const DenseMap<int64_t, const Op*> released_after = release_points(block);
  std::vector<SmallVector<int>> groups(1);
  for (const Op* op : block.ops) {
    for (Block* region : op->regions) share_in(*region, plan);
    const bool acquires = op->opcode == Opcode::ring_acquire;
    const bool joins =
        acquires && plan.rings[op->get<ir::Count>().value].fill.path == Path::cp_async;
    const bool ends_group =
        joins ? !groups.back().empty() && released_after.lookup(groups.back()[0]) !=
                                              released_after.lookup(op->get<ir::Count>().value)
              : acquires || op->opcode == Opcode::mma || op->kind() == OpKind::control;
    if (ends_group) groups.emplace_back();
    if (joins) groups.back().push_back(static_cast<int>(op->get<ir::Count>().value));
  }
  for (const SmallVector<int>& group : groups)
    for (const int ring : group) {
      if (ring != group.back()) plan.rings[ring].leader = group.back();
      plan.rings[ring].opens_stage = ring == group.front();
    }
  llvm::erase_if(block.ops, [&](const Op* op) {
    return op->opcode == Opcode::ring_release && plan.rings[op->get<ir::Count>().value].leader;
  });
}

} // namespace

void share_barriers(Function& function, Plan& plan) {
  if (plan.rings.size() > 1) share_in(*function.body, plan);
}

} // namespace tilejit::codegen
