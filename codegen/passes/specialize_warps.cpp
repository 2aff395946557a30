// The only pipeliner. The producer runs the same loops and branches as the consumers, stripped to
// the scalars that its fills need, and so gets ahead of them by as much as the rings hold. There is
// no prologue to get wrong, and nothing is fetched for a step that does not exist.
#include "passes/passes.h"

namespace tilejit::codegen {

void specialize_warps(Function& function, Plan& plan) {
  if (plan.rings.empty()) return;
  const std::vector<Op*> program = std::exchange(function.body->ops, {});
  Builder b(function, *function.body, function.at);
  Op& both = b.create(Opcode::specialize, {}, {});
  Builder producer = b.in(*function.new_block(&both)), consumers = b.in(*function.new_block(&both));
  ir::ValueMap map;
  for (Op* op : program) {
    producer.clone(*op, map);
    consumers.append(*op);
  }
  ir::rewrite(function, producer.block, [](Rewriter& rewriter, Op& op) {
    if (op.kind() == OpKind::effect && op.opcode != Opcode::ring_fill) rewriter.erase();
  });
  ir::rewrite(function, consumers.block, [](Rewriter& rewriter, Op& op) {
    if (op.opcode == Opcode::ring_fill) rewriter.erase();
  });
  drop_dead(function);
}

} // namespace tilejit::codegen
