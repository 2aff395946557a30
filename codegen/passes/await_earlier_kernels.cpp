// Under programmatic dependent launch, a kernel starts while those before it still run. It may set
// itself up and read what they never write; for all else it waits until they have ended.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// A second wait costs little, but an innermost loop is spared it.
bool may_hold_wait(const Op& op) {
  return op.opcode == Opcode::for_loop &&
         (op.annotations.has<OverTiles>() ||
          ir::contains_op(op.body(), [](const Op& inner) { return inner.is_loop(); }));
}

void place_wait(const Block& block, const Facts& facts) {
  const auto must_wait = [&](const Op& op) {
    return op.opcode == Opcode::print ||
           (MemoryOp::matches(op) &&
            (MemoryOp(op).writes() || facts.may_be_unfinished(MemoryOp(op).view().argument())));
  };
  SmallVector<Op*> loads;
  for (Op* op : block.ops) {
    if (!must_wait(*op) && llvm::none_of(op->regions, [&](const Block* region) {
          return ir::contains_op(*region, must_wait);
        })) {
      if (op->opcode == Opcode::tile_load) loads.push_back(op);
      continue;
    }
    // The assembler would move the wait above loads that are not coherent.
    for (Op* load : std::exchange(loads, {})) {
      Access coherent = load->annotations.get<Access>();
      coherent.read_only = false;
      load->annotations.set(coherent);
    }
    if (!may_hold_wait(*op)) return op->annotations.set(AwaitsEarlier{});
    // The loop may make no trip, so what follows it needs a wait of its own.
    place_wait(op->body(), facts);
  }
}

} // namespace

void await_earlier_kernels(Function& function, const Facts& facts) {
  if (!facts.is_dependent) return;
  for (const Block* team : {producer_of(function), &consumers_of(function)})
    if (team) place_wait(*team, facts);
}

} // namespace tilejit::codegen
