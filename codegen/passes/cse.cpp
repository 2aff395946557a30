// Equal pure ops become one. Besides saving work, it lets later passes compare views and indices
// by identity.
#include "passes/passes.h"

#include <unordered_map>

namespace tilejit::codegen {
namespace {

/// The one op of a combiner that applies it to its two arguments, or null.
const Op* plain_combiner(const Op& op) {
  const Block& body = op.body();
  const Op* only = body.yields.size() == 1 ? body.yields[0]->def : nullptr;
  return only && only->operands == body.arguments ? only : nullptr;
}

bool combine_alike(const Op& a, const Op& b) {
  return a.regions.empty() || (plain_combiner(a)->opcode == plain_combiner(b)->opcode &&
                               plain_combiner(a)->attribute == plain_combiner(b)->attribute);
}

} // namespace

void cse(Function& function) {
  std::unordered_multimap<size_t, const Op*> seen;
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (!op.is_pure() || (!op.regions.empty() && !(op.has_combiner() && plain_combiner(op))))
      return;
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
          earlier.attribute == op.attribute && earlier.result()->type == type &&
          combine_alike(earlier, op))
        return b.replace(op, earlier.result());
      ++entry;
    }
    seen.emplace(hash, &op);
  });
}

} // namespace tilejit::codegen
