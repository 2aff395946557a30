#include "schedule/regroup.h"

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

SmallVector<int, 4> block_order(const Function& function, const MemoryAnalysis& memory,
                                const GridPlan& grid, Distance between_parts) {
  SmallVector<int, 4> order = {0, 1, 2};
  if (grid.parts > 1) order.insert(order.begin(), GridPlan::part_axis);
  // Products walk the grid in bands instead.
  if (ir::contains_op(*function.body, Opcode::mma)) return order;
  std::array<Distance, 4> distances;
  for (int axis = 0; axis < 3; ++axis) distances[axis] = block_distance(memory, axis);
  distances[GridPlan::part_axis] = grid.cluster > 1 ? Distance{-1, 0} : between_parts;
  llvm::stable_sort(order, [&](int a, int b) { return distances[a] < distances[b]; });
  return order;
}

} // namespace tilejit::codegen
