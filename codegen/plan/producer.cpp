// The producer has scalars only, and runs ahead of the consumers' stores.
#include "plan/planning.h"

namespace tilejit::codegen {

DenseSet<const Value*> beyond_producer(const Function& function, const Uses& uses,
                                       const MemoryAnalysis& memory) {
  return uses.dependents(results_where(*function.body, [&](const Op& op) {
    if (MemoryOp::matches(op) && !memory.is_read_only(MemoryOp(op))) return true;
    return op.has_combiner() || op.opcode == Opcode::take || op.opcode == Opcode::mma ||
           llvm::any_of(op.results, [](const Value* result) {
             return result->type.is_distributed() && result->type.size() > 1;
           });
  }));
}

bool producer_can_fetch(const MemoryOp& load, const MemoryAnalysis& memory,
                        const DenseSet<const Value*>& beyond) {
  const bool pads_with_zero = load.padding() == 0;
  return pads_with_zero && !load.mask() && load.has_scalar_indices() && memory.is_read_only(load) &&
         !is_steered_by(load.op, beyond) &&
         llvm::none_of(load.op.operands, [&](const Value* x) { return beyond.contains(x); });
}

} // namespace tilejit::codegen
