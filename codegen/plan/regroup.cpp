#include "plan/regroup.h"

namespace tilejit::codegen {
namespace {

constexpr Distance unknown_distance = {limits::rank, 0};

Distance block_distance(const MemoryAnalysis& memory, int grid_axis) {
  for (const Op* op : major_accesses(memory))
    if (const auto move = movement(MemoryOp(*op), memory, grid_axis))
      return memory.distance(MemoryOp(*op), move->axis, move->distance);
  return unknown_distance;
}

} // namespace

SmallVector<const Op*> major_accesses(const MemoryAnalysis& memory) {
  const auto bytes = [](const Op* op) { return MemoryOp(*op).tile().bytes(); };
  int64_t largest = 0;
  for (const Op* op : memory.accesses) largest = std::max(largest, bytes(op));
  SmallVector<const Op*> major;
  llvm::copy_if(memory.accesses, std::back_inserter(major),
                [&](const Op* op) { return bytes(op) * 4 >= largest; });
  llvm::stable_sort(major, [&](const Op* a, const Op* b) {
    return std::pair(bytes(a), MemoryOp(*a).writes()) > std::pair(bytes(b), MemoryOp(*b).writes());
  });
  return major;
}

std::optional<ir::Window::Move> movement(const MemoryOp& access, const MemoryAnalysis& memory,
                                         function_ref<bool(const Value*)> is_variable) {
  std::optional<ir::Window::Move> found;
  for (int axis = 0; axis < access.view().rank(); ++axis) {
    const std::optional<int64_t> tiles = slope(access.indices()[axis], is_variable);
    if (!tiles || *tiles < 0 || *tiles > INT32_MAX) return std::nullopt;
    if (*tiles &&
        (!found || memory.distance(access, axis, 0) > memory.distance(access, found->axis, 0)))
      found = {axis, *tiles * access.window().steps[axis]};
  }
  return found;
}

std::optional<ir::Window::Move> movement(const MemoryOp& access, const MemoryAnalysis& memory,
                                         int grid_axis) {
  return movement(access, memory, [&](const Value* value) {
    return value->defined_by(Opcode::block_id) && value->def->get<ir::GridAxis>().axis == grid_axis;
  });
}

void regroup(Function& function, Plan& plan) {
  if (!plan.options.regroup) return plan.note("one tile a block: regrouping is off");
  if (blocks_may_wait(function))
    return plan.note("one tile a block: blocks may wait on each other");

  pack_loops(function, plan);
  pack_blocks(function, plan);
  std::array<Distance, 4> distances;
  const MemoryAnalysis memory(function, plan.facts);
  for (int axis = 0; axis < 3; ++axis) distances[axis] = block_distance(memory, axis);
  distances[GridPlan::part_axis] = split_tiles(function, plan);

  // Blocks that run at the same time should be neighbours in memory.
  GridPlan& grid = plan.grid;
  const bool keeps_order = ir::contains_op(*function.body, Opcode::mma);
  if (keeps_order || grid.cluster > 1) distances[GridPlan::part_axis] = {-1, 0};
  if (grid.parts > 1) grid.order.insert(grid.order.begin(), GridPlan::part_axis);
  if (!keeps_order)
    llvm::stable_sort(grid.order, [&](int a, int b) { return distances[a] < distances[b]; });
}

} // namespace tilejit::codegen
