// Packs loop trips, then blocks, and then splits tiles. Each step is chosen on what the one before
// has left, since packing changes which tiles are large.
#include "schedule/regroup.h"

#include "analysis/lockstep.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

void tidy(Function& function) {
  simplify(function);
  fold_indices(function);
}

void pack_loops(Function& function, const Request& request, Remarks& remarks) {
  std::vector<Op*> loops;
  ir::walk(*function.body, [&](Op& op) {
    if (op.opcode == Opcode::for_loop && op.results.empty() &&
        !ir::contains_op(op.body(), [](const Op& inner) { return inner.is_loop(); }))
      loops.push_back(&op);
  });
  // Each attempt looks at the whole function, so only a few loops get one.
  constexpr size_t most_loops = 8;
  for (Op* loop : ArrayRef<Op*>(loops).take_front(most_loops)) {
    const int factor = trips_to_pack(function, request, *loop);
    if (factor == 1) continue;
    remarks.add("packed {} trips of the loop at {}", factor, location_text(loop->at));
    pack(function, loop->body(),
         PackedVariable{loop->body().arguments.back(), loop->control(), factor});
    ir::rewrite(function, [&](Rewriter& b, Op& op) {
      if (&op == loop) op.operands.back() = b.with_number(Opcode::cdiv, op.control(), factor);
    });
    tidy(function);
  }
}

void pack_blocks(Function& function, const Request& request, GridPlan& grid, Remarks& remarks) {
  const std::array<int, 3> factors = blocks_to_pack(function, request);
  if (factors == grid.pack) return;

  const std::array<Value*, 3> all = gather_block_ids(function);
  Values ids;
  for (int axis = 0; axis < 3; ++axis)
    if (factors[axis] > 1) ids.push_back(all[axis]);
  if (const std::string reason = why_not_lockstep(function, *function.body, ids); !reason.empty()) {
    remarks.add("not packed: {}", reason);
    return;
  }

  // The counts go just after the ids.
  std::vector<Op*>& ops = function.body->ops;
  const std::vector<Op*> program(ops.begin() + all.size(), ops.end());
  ops.resize(all.size());
  Builder b(function, *function.body, function.at);
  SmallVector<PackedVariable> variables;
  for (int axis = 0; axis < 3; ++axis)
    if (factors[axis] > 1)
      variables.push_back(
          {all[axis], logical_blocks(b, grid, axis, all[axis]->type.dtype), factors[axis]});
  const size_t start = ops.size();
  for (Op* op : program) b.append(*op);

  grid.pack = factors;
  remarks.add("packed {} x {} x {} logical blocks into one", factors[0], factors[1], factors[2]);
  pack(function, *function.body, variables, start);
  tidy(function);
}

/// Loads of scalars go before the first reduction, where the parts of a tile wait for one another,
/// so that a part may then overwrite what they read.
void load_scalars_early(Function& function) {
  std::vector<Op*>& ops = function.body->ops;
  const auto first = llvm::find_if(ops, [](const Op*op) { return op->opcode == Opcode::reduce; }),
             last = std::find_if(first, ops.end(), [](const Op*op) {
               return op->kind() == OpKind::effect || op->kind() == OpKind::control;
             });
  DenseSet<const Op*> late;
  for (const Op* op : llvm::make_range(first, last))
    if (op->result()->type.is_distributed() || llvm::any_of(op->operands, [&](const Value* x) {
          return x->type.is_distributed() || late.contains(x->def);
        }))
      late.insert(op);
  std::stable_partition(first, last, [&](const Op* op) { return !late.contains(op); });
}

void carry_out(Function& function, const Split& chosen) {
  split(function, chosen.classes, chosen.parts);
  simplify(function);
}

/// Only the split program shows whether its parts can be done in turn.
bool should_walk(const Function& function, const Request& request, const GridPlan& grid) {
  if (request.target.has_clusters() || largest_tile(*function.body) <= most_block_elements)
    return false;
  const std::unique_ptr<Function> trial = ir::clone(function);
  const Split chosen = choose_split(*trial, request, grid, true);
  if (chosen.grid.cluster == 1) return false;
  carry_out(*trial, chosen);
  return can_walk_parts(*trial, request.facts);
}

} // namespace

void regroup(Function& function, const Request& request, GridPlan& grid, Remarks& remarks) {
  if (!request.options.regroup || blocks_may_wait(function))
    return remarks.add("one tile a block: {}", request.options.regroup
                                                   ? "blocks may wait on each other"
                                                   : "regrouping is off");
  pack_loops(function, request, remarks);
  pack_blocks(function, request, grid, remarks);
  load_scalars_early(function);
  const bool walks = should_walk(function, request, grid);
  const Split chosen = choose_split(function, request, grid, walks);
  grid = chosen.grid;
  if (!chosen.remark.empty() && !walks) remarks.add("{}", chosen.remark);
  if (chosen.parts.empty()) return;
  carry_out(function, chosen);
  if (!walks) return;
  remarks.add("each tile is walked in {} chunks, which every reduction loads again", grid.cluster);
  walk_parts(function, grid.cluster);
  grid.parts /= std::exchange(grid.cluster, 1);
}

} // namespace tilejit::codegen
