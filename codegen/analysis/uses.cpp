#include "analysis/uses.h"

namespace tilejit::codegen {

Uses::Uses(const Function& function) {
  ir::walk(*function.body, [&](Op& op) {
    for (int i = 0; i < count_of(op.operands); ++i)
      uses_[op.operands[i]].push_back({&op, i, false});
    for (const Block* region : op.regions)
      for (int i = 0; i < count_of(region->yields); ++i)
        uses_[region->yields[i]].push_back({&op, i, true});
  });
}

ArrayRef<Uses::Use> Uses::of(const Value* value) const {
  const auto found = uses_.find(value);
  return found == uses_.end() ? ArrayRef<Use>() : found->second;
}

DenseSet<const Value*> Uses::dependents(ArrayRef<Value*> sources) const {
  DenseSet<const Value*> reached;
  Values pending;
  const auto reach = [&](ArrayRef<Value*> values) {
    for (Value* value : values)
      if (reached.insert(value).second) pending.push_back(value);
  };
  reach(sources);
  while (!pending.empty())
    for (const Use& use : of(pending.pop_back_val())) {
      const Op& op = *use.op;
      const bool is_carried = op.kind() == OpKind::control && use.position < count_of(op.results) &&
                              (use.is_yield || op.is_loop());
      reach(is_carried ? op.results[use.position] : ArrayRef<Value*>(op.results));
      if (is_carried && op.is_loop()) reach(op.body().arguments[use.position]);
    }
  return reached;
}

Values results_where(const Block& block, function_ref<bool(const Op&)> matches) {
  Values values;
  ir::walk(block, [&](const Op& op) {
    if (matches(op)) values.append(op.results.begin(), op.results.end());
  });
  return values;
}

Values block_ids_along(const Block& block, int axis) {
  return results_where(block, [&](const Op& op) {
    return op.opcode == Opcode::block_id && op.get<ir::GridAxis>().axis == axis;
  });
}

void for_each_carried(const Op& op, function_ref<void(ArrayRef<Value*>)> visit) {
  for (int i = 0; i < count_of(op.results); ++i) {
    if (op.is_loop())
      visit({op.results[i], op.body().arguments[i], op.operands[i], op.body().yields[i]});
    else
      visit({op.results[i], op.regions[0]->yields[i], op.regions[1]->yields[i]});
  }
}

int64_t largest_tile(const Block& block) {
  int64_t largest = 1;
  ir::walk(block, [&](const Op& op) {
    if (op.opcode == Opcode::tile_store) largest = std::max(largest, MemoryOp(op).tile().size());
    for (const Value* result : op.results)
      if (result->type.is_distributed()) largest = std::max(largest, result->type.size());
  });
  return largest;
}

bool is_steered_by(const Op& op, const DenseSet<const Value*>& values) {
  const Op* around = op.parent->parent;
  return around && (values.contains(around->control()) || is_steered_by(*around, values));
}

} // namespace tilejit::codegen
