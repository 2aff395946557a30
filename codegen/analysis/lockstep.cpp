#include "analysis/lockstep.h"

#include "analysis/uses.h"

namespace tilejit::codegen {

DenseSet<const Value*> varying_values(const Function& function, const Block& block,
                                      ArrayRef<Value*> variables) {
  // Each run performs its own atomics, whatever their operands.
  Values sources = results_where(block, [](const Op& op) { return op.opcode == Opcode::atomic; });
  sources.append(variables.begin(), variables.end());
  return Uses(function).dependents(sources);
}

bool may_run_idly(const Op& op) {
  return llvm::none_of(op.regions, [](const Block* region) {
    return ir::contains_op(*region, Opcode::do_while) ||
           ir::contains_op(*region, Opcode::assume_div_by);
  });
}

std::string why_not_lockstep(const Function& function, const Block& block,
                             ArrayRef<Value*> variables) {
  const DenseSet<const Value*> varying = varying_values(function, block, variables);
  std::string reason;
  ir::walk(block, [&](const Op& op) {
    const auto refuse = [&](const char* what) {
      if (reason.empty()) reason = fmt::format("{} at {}", what, location_text(op.at));
    };
    const bool varies =
        llvm::any_of(op.operands, [&](const Value* x) { return varying.contains(x); });
    if (varying.contains(op.control()))
      refuse(op.is_loop() ? "trip counts may differ in the loop" : "blocks may part at the branch");
    if (op.opcode == Opcode::print) refuse("it prints");
    if (varies && op.opcode == Opcode::histogram) refuse("blocks differ in the histogram");
    if (varies && op.opcode == Opcode::make_tensor_view) refuse("blocks differ in the slice");
    const Op* around = op.parent->parent;
    if (varies && around && around->has_combiner()) refuse("blocks differ in the combiner");
    if (op.has_combiner() &&
        llvm::any_of(op.body().yields, [&](const Value* y) { return varying.contains(y); }))
      refuse("blocks differ in the combiner");
  });
  return reason;
}

} // namespace tilejit::codegen
