// The tensor cores stand idle while a block waits for a load that follows its product, such as a
// residual's. Asking for that tile before the product's loop finds it in the L2 afterwards.
#include "passes/insertions.h"
#include "passes/passes.h"
#include "plan/planning.h"

namespace tilejit::codegen {

void prefetch_epilogue(Function& function, Plan& plan) {
  if (plan.rings.empty() || !plan.options.regroup || getenv("X_NOPRE")) return;
  const MemoryAnalysis memory(function, plan.facts);
  Insertions insertions(function);
  for (const Op* load : memory.accesses) {
    const MemoryOp access(*load);
    constexpr int64_t worthwhile_bytes = 8192;
    if (load->opcode != Opcode::tile_load || access.tile().bytes() < worthwhile_bytes ||
        !access.has_scalar_indices() || access.mask())
      continue;

    // The nearest loop of products before it, as long as its address is known by then.
    const std::vector<Op*>& ops = load->parent->ops;
    const auto loop = std::find_if(
        std::make_reverse_iterator(llvm::find(ops, load)), ops.rend(),
        [](const Op* op) { return op->is_loop() && ir::contains_op(op->body(), Opcode::mma); });
    const Addressing addressing = memory.addressing(access);
    const int line_bits = log2_of(line_bytes / size_of(access.tile().dtype));
    if (loop == ops.rend() || addressing.contiguous_bits < line_bits ||
        std::any_of(ops.rbegin(), loop + 1, [&](const Op* op) {
          return llvm::any_of(load->operands, [&](const Value* x) { return x->def == op; });
        }))
      continue;

    const Op& prefetch = insertions.before(**loop).create(Opcode::prefetch, {}, load->operands);
    AccessPlan& lines = plan.accesses[&prefetch];
    lines.layout = blocked_layout(addressing.order, line_bits, plan.thread_bits());
    lines.vector = 1 << line_bits;
    plan.note("the load at {} is prefetched during the product", location_text(load->at));
  }
  insertions.apply();
}

} // namespace tilejit::codegen
