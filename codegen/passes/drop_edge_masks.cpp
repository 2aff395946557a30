// Every access stops at its view's edges. A mask that says so again, as it must in other tile
// languages, would cost it its vectors and TMA.
#include "analysis/products.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// Whether `test` holds for all that lies inside the view. `to_test` starts at the access's tile.
bool is_edge_test(const MemoryOp& access, const Op& test, const LinearMap& to_test) {
  const bool is_end = test.opcode == Opcode::lt;
  if (!is_end && (test.opcode != Opcode::le || test.operands[0]->constant() != 0)) return false;
  const Rearranged tested = look_through_rearranges(test.operands[!is_end]);
  return llvm::any_of(llvm::seq(0, access.view().rank()), [&](int axis) {
    const Rearranged index = look_through_rearranges(access.indices()[axis]);
    return (!is_end || test.operands[1] == access.view().extent(axis)) &&
           access.window().steps[axis] == 1 && access.window().span(axis) == 1 &&
           index.source == tested.source &&
           (index.source->type.is_scalar() || index.to_source == to_test.then(tested.to_source));
  });
}

/// Null if nothing else is left.
Value* without_edges(Builder& b, const MemoryOp& access, Value* mask, const LinearMap& to_mask,
                     int depth = 10) {
  const Op* op = mask->def;
  if (!op || depth == 0) return mask;
  if (is_edge_test(access, *op, to_mask)) return nullptr;
  const bool moves = op->kind() == OpKind::rearrange;
  if (!moves && op->opcode != Opcode::bit_and) return mask;
  Values left;
  for (Value* part : op->operands)
    if (Value* kept = without_edges(
            b, access, part,
            moves ? to_mask.then(LinearMap::moving(ir::source_bits(*op))) : to_mask, depth - 1))
      left.push_back(kept);
  if (left == op->operands) return mask;
  if (left.size() == op->operands.size())
    return b.value(op->opcode, mask->type, left, op->attribute);
  return left.empty() ? nullptr : b.broadcast(left[0], mask->type.shape);
}

} // namespace

void drop_edge_masks(Function& function) {
  ir::rewrite(function, [](Rewriter& b, Op& op) {
    if (!MemoryOp::matches(op) || !MemoryOp(op).mask()) return;
    const MemoryOp access(op);
    Value* left =
        without_edges(b, access, access.mask(), LinearMap::identity(access.tile().bits()));
    op.operands.pop_back();
    if (left) op.operands.push_back(left);
  });
}

} // namespace tilejit::codegen
