// Marks what the effects need, and sweeps the rest. Starting from the effects also finds carried
// values that only feed themselves.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

class Liveness {
public:
  explicit Liveness(const Function& function) {
    ir::walk(*function.body, [&](const Op& op) {
      if (op.kind() == OpKind::effect) need(op);
    });
    while (!pending_.empty()) follow(pending_.pop_back_val());
  }

  bool has(const void* node) const { return live_.contains(node); }

private:
  void need(ArrayRef<Value*> values) {
    for (Value* value : values)
      if (live_.insert(value).second) pending_.push_back(value);
  }

  void need(const Op& op) {
    if (!live_.insert(&op).second) return;
    if (op.parent->parent) need(*op.parent->parent);
    if (op.control()) return need(op.control());
    need(op.operands);
    for (const Block* region : op.regions) need(region->yields);
  }

  void follow(const Value* value) {
    const Op* op = value->def ? value->def : value->owner->parent;
    if (!op) return;
    need(*op);
    const int i = value->position();
    if (op->kind() != OpKind::control || i >= count_of(op->results)) return;
    need(op->results[i]);
    for (const Block* region : op->regions) need(region->yields[i]);
    if (op->is_loop()) need(op->operands[i]);
  }

  DenseSet<const void*> live_;
  Values pending_;
};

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
  const Liveness live(function);
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (!live.has(&op)) return b.erase();
    if (op.kind() != OpKind::control) return;
    for (int i = count_of(op.results) - 1; i >= 0; --i)
      if (!live.has(op.results[i])) drop_carried(op, i);
  });
}

} // namespace tilejit::codegen
