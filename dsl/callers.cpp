#include "callers.h"

#include <exception>

namespace tilejit::dsl {

void Callers::copied(uint32_t slot, Location at, const ir::Block& block) {
  if (is_here(at) &&
      llvm::none_of(copies_, [&](const Copy& copy) { return copy.at.line == at.line; }))
    copies_.push_back({slot, at, &block, block.ops.size()});
}

void Callers::reached(Location at) {
  constexpr int wrapped_lines = 2; // a call's other arguments may be computed there
  if (!copies_.empty() && is_here(at))
    llvm::erase_if(copies_,
                   [&](const Copy& copy) { return at.line > copy.at.line + wrapped_lines; });
}

void Callers::destroyed(uint32_t slot) {
  const auto found = llvm::find_if(copies_, [&](const Copy& copy) { return copy.slot == slot; });
  if (found == copies_.end()) return;
  const Copy copy = *found;
  copies_.erase(found);
  // Helpers stand above their callers, so of several calls the lowest is the body's own.
  if (std::uncaught_exceptions() > 0 && copy.at.line > unwound_.line) unwound_ = copy.at;
  const auto mark = [&](ir::Op& op) {
    if (leads_to(copy.at, op.at) && copy.at.line > op.caller.line) op.caller = copy.at;
  };
  for (ir::Op* op :
       llvm::drop_begin(copy.block->ops, std::min(copy.first_op, copy.block->ops.size()))) {
    mark(*op);
    for (const ir::Block* region : op->regions) ir::walk(*region, mark);
  }
}

} // namespace tilejit::dsl
