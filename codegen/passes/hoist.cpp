// What a loop does not change is computed before it. Tiles made from scalars alone stay where they
// are, since making them again is cheaper than the registers that would keep them; but not those
// that take a division.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// The invariant divisions of a loop's body, and all that they need.
DenseSet<const Op*> invariant_divisions(const Block& body) {
  DenseSet<const Op*> invariant, found;
  for (const Op* op : body.ops)
    if (op->is_pure() && op->regions.empty() && op->opcode != Opcode::mma &&
        llvm::all_of(op->operands, [&](const Value* x) {
          return x->block() != &body || invariant.contains(x->def);
        }))
      invariant.insert(op);
  for (const Op* op : llvm::reverse(body.ops))
    if (invariant.contains(op) && (is_long_division(*op) || found.contains(op))) {
      found.insert(op);
      for (const Value* operand : op->operands) found.insert(operand->def);
    }
  return found;
}

} // namespace

void hoist(Function& function) {
  ir::rewrite(function, [](Rewriter& b, Op& loop) {
    if (!loop.is_loop()) return;
    Block& body = loop.body();
    const DenseSet<const Op*> costly = invariant_divisions(body);
    llvm::erase_if(body.ops, [&](Op* op) {
      if (!op->is_pure() || op->opcode == Opcode::mma) return false;
      bool invariant = true, has_tile_operand = false;
      ir::for_each_use(*op, [&](const Value* use) {
        invariant = invariant && use->block() != &body;
        has_tile_operand = has_tile_operand || use->type.is_distributed();
      });
      if (!invariant ||
          (op->result()->type.is_distributed() && !has_tile_operand && !costly.contains(op)))
        return false;
      b.append(*op);
      return true;
    });
  });
}

} // namespace tilejit::codegen
