// Under programmatic dependent launch, a kernel starts while those before it still run. It may set
// itself up and read what they never write; for all else it waits until they have ended.
#include "passes/passes.h"

namespace tilejit::codegen {

void await_earlier_kernels(Function& function, const Facts& facts) {
  if (!facts.is_dependent) return;
  const auto must_wait = [&](const Op& op) {
    return op.opcode == Opcode::print ||
           (MemoryOp::matches(op) &&
            (MemoryOp(op).writes() || facts.may_be_unfinished(MemoryOp(op).view().argument())));
  };
  // Outside every loop and branch, so that each block does wait. A kernel that ended without it
  // would let the next one overtake those before.
  for (const Block* team : {producer_of(function), &consumers_of(function)}) {
    if (!team) continue;
    const auto first = llvm::find_if(team->ops, [&](const Op* op) {
      return must_wait(*op) || llvm::any_of(op->regions, [&](const Block* region) {
               return ir::contains_op(*region, must_wait);
             });
    });
    if (first != team->ops.end()) (*first)->annotations.set(AwaitsEarlier{});
  }
}

} // namespace tilejit::codegen
