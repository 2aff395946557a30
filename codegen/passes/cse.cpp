// Equal pure ops become one. Besides saving work, it lets later passes compare views and indices
// by identity.
#include "passes/passes.h"

#include <unordered_map>

namespace tilejit::codegen {

void cse(Function& function) {
  std::unordered_multimap<size_t, const Op*> seen;
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (!op.is_pure() || !op.regions.empty()) return;
    const Type& type = op.result()->type;
    const size_t hash =
        llvm::hash_combine(op.opcode, op.result()->constant().value_or(0), type.dtype,
                           llvm::hash_value(ArrayRef<int64_t>(type.shape)),
                           llvm::hash_value(ArrayRef<Value*>(op.operands)));
    for (auto [entry, end] = seen.equal_range(hash); entry != end;) {
      const Op& earlier = *entry->second;
      if (!earlier.parent->contains(&b.block)) {
        entry = seen.erase(entry); // its region has ended
        continue;
      }
      if (earlier.opcode == op.opcode && earlier.operands == op.operands &&
          earlier.attribute == op.attribute && earlier.result()->type == type)
        return b.replace(op, earlier.result());
      ++entry;
    }
    seen.emplace(hash, &op);
  });
}

} // namespace tilejit::codegen
