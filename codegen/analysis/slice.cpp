#include "analysis/slice.h"

namespace tilejit::codegen {

void Slice::add(const Op& op) {
  need(op);
  follow_pending();
}

void Slice::add(ArrayRef<Value*> values) {
  need(values);
  follow_pending();
}

void Slice::need(ArrayRef<Value*> values) {
  for (Value* value : values)
    if (nodes_.insert(value).second) pending_.push_back(value);
}

void Slice::need(const Op& op) {
  if (!nodes_.insert(&op).second) return;
  if (op.parent->parent) need(*op.parent->parent);
  if (op.control()) return need(op.control());
  need(op.operands);
  for (const Block* region : op.regions) need(region->yields);
}

void Slice::follow_pending() {
  while (!pending_.empty()) {
    const Value* value = pending_.pop_back_val();
    const Op* op = value->def ? value->def : value->owner->parent;
    if (!op) continue;
    need(*op);
    const int i = value->position();
    if (op->kind() != OpKind::control || i >= count_of(op->results)) continue;
    need(op->results[i]);
    for (const Block* region : op->regions) need(region->yields[i]);
    if (op->is_loop()) need(op->operands[i]);
  }
}

} // namespace tilejit::codegen
