// A running softmax scales its accumulator on every trip, though by 1 unless a row has a new
// maximum. That grows rare as the loop goes on, and a vote costs less than the multiplications.
#include "analysis/integers.h"
#include "analysis/uses.h"
#include "passes/passes.h"

namespace tilejit::codegen {

void skip_rescales(Function& function) {
  if (!ir::contains_op(*function.body, [](const Op& op) { return op.annotations.has<Product>(); }))
    return;
  const Uses uses(function);
  const IntegerFacts integers(function);
  ir::walk(*function.body, [&](Op& op) {
    const Op* loop = op.enclosing_loop();
    if (op.opcode != Opcode::mul || op.mode() != ir::MathMode{} || !loop ||
        loop->annotations.has<OverTiles>() || op.result()->type.dtype != f32 ||
        !op.result()->type.is_distributed() || !uses.is_single(op.result()))
      return;
    const Uses::Use& use = uses.of(op.result()).front();
    if (use.op->opcode != Opcode::to_token && !(use.op->opcode == Opcode::mma && use.position == 2))
      return;
    constexpr int fewest_bits = 5; // of the registers that share a factor
    const uint32_t registers = layout_of(op.result()).registers.reach();
    const auto is_factor = [&](const Value* x) {
      return x->type.is_distributed() &&
             std::popcount(registers & ~integers.varying(x)) >= fewest_bits;
    };
    if (is_factor(op.operands[0])) std::swap(op.operands[0], op.operands[1]);
    if (is_factor(op.operands[1])) op.annotations.set(SkipsOnes{});
  });
}

} // namespace tilejit::codegen
