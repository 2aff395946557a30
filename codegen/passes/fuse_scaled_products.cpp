// sum + mma(a, b, 0) * scale becomes one multiply-add. The rounding of a product's sums is the
// tensor cores' own in any case, and the two operations take threads as long as the product takes.
#include "analysis/uses.h"
#include "passes/passes.h"

namespace tilejit::codegen {

void fuse_scaled_products(Function& function) {
  if (!ir::contains_op(*function.body, Opcode::mma)) return;
  const Uses uses(function);
  const auto is_plain = [](const Op* op) {
    return op && op->mode() == ir::MathMode{} && op->result()->type.dtype == f32;
  };
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (op.opcode != Opcode::add || !is_plain(&op) || !op.enclosing_loop()) return;
    for (const int side : {0, 1}) {
      const Op* scaled = op.operands[side]->defined_by(Opcode::mul);
      if (is_plain(scaled) && uses.is_single(scaled->result()) &&
          llvm::any_of(scaled->operands, [](const Value* x) { return x->defined_by(Opcode::mma); }))
        return b.replace(op, b.elementwise(Opcode::fma, {scaled->operands[0], scaled->operands[1],
                                                         op.operands[1 - side]}));
    }
  });
  drop_dead(function);
}

} // namespace tilejit::codegen
