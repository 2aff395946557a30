// Marks what the effects need, and sweeps the rest. Starting from the effects also finds carried
// values that only feed themselves.
#include "analysis/slice.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

void drop_carried(Op& op, int i) {
  const auto drop = [&](auto& list) { list.erase(list.begin() + i); };
  drop(op.results);
  for (Block* region : op.regions) drop(region->yields);
  if (!op.is_loop()) return;
  drop(op.operands);
  drop(op.body().arguments);
}

} // namespace

void drop_dead(Function& function) {
  Slice live;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.kind() == OpKind::effect) live.add(op);
  });
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (!live.contains(op)) return b.erase();
    if (op.kind() != OpKind::control) return;
    for (int i = count_of(op.results) - 1; i >= 0; --i)
      if (!live.contains(op.results[i])) drop_carried(op, i);
  });
}

} // namespace tilejit::codegen
