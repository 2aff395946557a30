// A computed operand is packed into fragments, or written to shared memory, right where it is made.
// So one that a loop does not change is placed once, and the registers that it came from are free
// for any product in between.
#include "passes/insertions.h"
#include "passes/passes.h"

namespace tilejit::codegen {

void place_operands(Function& function, const Schedule& schedule) {
  if (schedule.products.empty()) return;
  Insertions insertions(function);
  DenseMap<const Value*, Values> placed;
  const auto place = [&](Value* tile, const Op& mma, Opcode opcode, Type::Kind kind,
                         const auto& layout) {
    using LayoutKind = std::decay_t<decltype(layout)>;
    for (Value* earlier : placed[tile])
      if (const auto* known = earlier->annotations.find<LayoutKind>(); known && *known == layout)
        return earlier;
    Builder b = insertions.before(mma.ancestor_in(*tile->block()));
    Value* made = placed[tile].emplace_back(b.value(opcode, tile->type.with(kind), tile));
    made->annotations.set(layout);
    return made;
  };

  ir::walk(*function.body, [&](Op& op) {
    if (op.opcode != Opcode::mma) return;
    const ProductPlan& plan = schedule.products.find(&op)->second;
    op.annotations.set(plan.product);
    op.annotations.set(Remark{"uses " + plan.remark});
    for (const int i : {0, 1}) {
      const MmaLayouts& layouts = plan.product.layouts;
      Value*& operand = op.operands[i];
      if (plan.operands[i].place == Operand::Place::scratch) {
        operand =
            place(operand, op, Opcode::to_shared, Type::Kind::shared, plan.operands[i].layout);
        if (plan.product.engine == Engine::wgmma) operand->def->annotations.set(ProxyFence{});
      }
      if (plan.operands[i].place == Operand::Place::registers)
        operand = place(operand, op, Opcode::to_fragments, Type::Kind::fragments,
                        i == plan.product.exchanged ? layouts.left : layouts.right);
    }
  });
  insertions.apply();
}

} // namespace tilejit::codegen
