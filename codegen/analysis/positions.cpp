#include "analysis/positions.h"

#include <deque>

namespace tilejit::codegen {

void Positions::number(const Block& block) {
  for (const Op* op : block.ops) {
    const int first = next_++;
    for (const Block* region : op->regions) number(*region);
    spans_[op] = {first, op->regions.empty() ? first : next_++};
  }
}

Interval Positions::lifetime(const Value* value, const Uses& uses) const {
  const Op* owner = value->block()->parent;
  const int first = value->def ? of(*value->def).last : owner ? of(*owner).first : 0;
  Interval found{first, first};
  for (const Uses::Use& use : uses.of(value)) {
    const Op& user = *use.op;
    // An empty branch hands a value on at once.
    const bool is_at_end = use.is_yield && (user.body().yields[use.position] == value ||
                                            !user.regions[1]->ops.empty());
    int last = is_at_end ? of(user).last : of(user).first;
    for (const Op* around = user.parent->parent; &user != owner && around != owner;
         around = around->parent->parent)
      if (around->is_loop()) last = of(*around).last;
    found.last = std::max(found.last, last);
  }
  return found;
}

void for_each_wait(const Block& block, function_ref<void(const Op&, const Op*)> visit) {
  std::deque<const Op*> running;
  for (const Op* op : block.ops) {
    if (op->opcode == Opcode::wgmma) running.push_back(op);
    if (op->opcode != Opcode::mma_wait) continue;
    for (; count_of(running) > op->get<ir::Pending>().count; running.pop_front())
      visit(*running.front(), op);
  }
  for (const Op* product : running) visit(*product, nullptr);
}

} // namespace tilejit::codegen
