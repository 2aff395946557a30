// wgmma takes an A from registers as packed words. Packing it where it is made, and not where it is
// used, frees the registers of what it was made from for any product in between.
#include "passes/insertions.h"
#include "passes/passes.h"

namespace tilejit::codegen {

void pack_fragments(Function& function, Plan& plan) {
  if (!plan.uses(Engine::wgmma) || plan.is_cut) return;
  Insertions insertions(function);
  ir::walk(*function.body, [&](Op& op) {
    if (!plan.is_wgmma(op) || !op.operands[0]->type.is_distributed()) return;
    Value* a = op.operands[0];
    const std::vector<Op*>& ops = op.parent->ops;
    const auto used = llvm::find(ops, &op), made = std::find(ops.begin(), used, a->def);
    const bool crosses_a_product =
        std::any_of(made, used, [&](const Op* other) { return plan.is_wgmma(*other); });
    Builder b = made == used ? insertions.before(op) : insertions.after(**made);
    op.operands[0] = b.value(Opcode::to_fragments, a->type, a, ir::Count{crosses_a_product});
    plan.layouts[op.operands[0]] = plan.layout_of(a);
  });
  insertions.apply();
}

} // namespace tilejit::codegen
