// What a loop does not change is computed before it. Tiles made from scalars alone stay where they
// are: making them again is cheaper than the registers that would keep them.
#include "passes/passes.h"

namespace tilejit::codegen {

void hoist(Function& function) {
  ir::rewrite(function, [](Rewriter& b, Op& loop) {
    if (!loop.is_loop()) return;
    Block& body = loop.body();
    llvm::erase_if(body.ops, [&](Op* op) {
      if (!op->is_pure() || op->opcode == Opcode::mma) return false;
      bool invariant = true, has_tile_operand = false;
      ir::for_each_use(*op, [&](const Value* use) {
        invariant = invariant && use->block() != &body;
        has_tile_operand = has_tile_operand || use->type.is_distributed();
      });
      if (!invariant || (op->result()->type.is_distributed() && !has_tile_operand)) return false;
      b.append(*op);
      return true;
    });
  });
}

} // namespace tilejit::codegen
