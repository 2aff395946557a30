// The producer runs the same loops and branches as the consumers, stripped to what its fills need,
// and so gets ahead of them by as much as the rings hold. There is no prologue to get wrong, and
// nothing is fetched for a step that does not exist.
#include "passes/passes.h"

namespace tilejit::codegen {

std::vector<Op*> take_program(Function& function) {
  std::vector<Op*>& ops = function.body->ops;
  const auto first =
      llvm::find_if(ops, [](const Op* op) { return op->opcode != Opcode::make_ring; });
  std::vector<Op*> program(first, ops.end());
  ops.erase(first, ops.end());
  return program;
}

void specialize_warps(Function& function, int threads) {
  if (!ir::contains_op(*function.body, Opcode::ring_acquire)) return;
  const std::vector<Op*> program = take_program(function);
  Builder b(function, *function.body, function.at);
  Op& both = b.create(Opcode::specialize, {}, {});
  Builder producer = b.in(*function.new_block(&both)), consumers = b.in(*function.new_block(&both));
  ir::ValueMap map;
  for (Op* op : program) {
    producer.clone(*op, map);
    consumers.append(*op);
  }
  ir::rewrite(function, producer.block, [](Rewriter& rewriter, Op& op) {
    if (op.opcode == Opcode::ring_acquire) {
      op.opcode = Opcode::ring_fill;
      op.results.clear();
      op.annotations = {};
    } else if (op.kind() == OpKind::effect && op.parent->parent->opcode != Opcode::ring_acquire) {
      rewriter.erase();
    }
  });
  ir::walk(consumers.block, [](Op& op) {
    if (op.opcode == Opcode::ring_acquire) op.regions.clear();
  });
  drop_dead(function);

  const bool needs_lanes = ir::contains_op(producer.block, [](const Op& op) {
    if (op.opcode == Opcode::ring_fill) {
      const Ring& ring = op.operands[0]->def->annotations.get<Ring>();
      return ring.by_cp_async || ring.by_stores;
    }
    return llvm::any_of(op.results, [](const Value* result) {
      return result->type.is_distributed() && result->type.size() > 1;
    });
  });
  producer.block.annotations.set(
      Team{.threads = threads, .is_producer = true, .is_one_lane = !needs_lanes});
}

} // namespace tilejit::codegen
