// Two neighbours along an axis of the grid become the two parts of one cluster, so that TMA can
// multicast the loads that do not move along it. Where the count is odd, the last block's partner
// goes through the same steps, and stores nothing.
#include "passes/passes.h"

namespace tilejit::codegen {

void pair_blocks(Function& function, int axis, GridPlan& grid) {
  if (axis < 0 || grid.parts > 1 || grid.pack != GridPlan().pack) return;
  Value *old_id = gather_block_ids(function)[axis], *exists = nullptr;
  const Type type = old_id->type;
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (&op == old_id->def) {
      Value *pair = b.value(Opcode::block_id, type, {}, ir::GridAxis{axis}),
            *part = b.value(Opcode::block_id, type, {}, ir::GridAxis{GridPlan::part_axis}),
            *id = b.binary(Opcode::add, b.with_number(Opcode::mul, pair, 2), part);
      exists = b.binary(Opcode::lt, id, logical_blocks(b, grid, axis, type.dtype));
      b.replace(op, id);
    } else if (op.opcode == Opcode::tile_store) {
      b.if_then(exists, {}, [&](Builder& then) {
        ir::ValueMap map;
        then.clone(op, map);
        return Values();
      });
      b.erase();
    }
  });
  grid.pack[axis] = grid.parts = grid.cluster = 2;
  grid.order.insert(grid.order.begin(), GridPlan::part_axis);
  grid.paired_axis = axis;
  simplify(function);
}

} // namespace tilejit::codegen
