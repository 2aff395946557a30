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

GridPlan pack_blocks(Function& function, const Request& request, Remarks& remarks) {
  const std::array<int, 3> factors = blocks_to_pack(function, request);
  GridPlan grid;
  if (factors == grid.pack) return grid;

  // Every block id becomes one op, at the very start.
  const std::vector<Op*> program = std::exchange(function.body->ops, {});
  Builder b(function, *function.body, function.at);
  SmallVector<PackedVariable> variables;
  Values ids;
  for (int axis = 0; axis < 3; ++axis) {
    if (factors[axis] == 1) continue;
    Value* count = function.find_input(ir::Input::Kind::num_blocks, 0, axis);
    ids.push_back(b.value(Opcode::block_id, count->type, {}, ir::GridAxis{axis}));
    variables.push_back({ids.back(), count, factors[axis]});
  }
  for (Op* op : program) b.append(*op);
  cse(function);

  if (const std::string reason = why_not_lockstep(function, *function.body, ids); !reason.empty()) {
    remarks.add("not packed: {}", reason);
    return grid;
  }
  grid.pack = factors;
  remarks.add("packed {} x {} x {} logical blocks into one", factors[0], factors[1], factors[2]);
  pack(function, *function.body, variables);
  tidy(function);
  return grid;
}

} // namespace

GridPlan regroup(Function& function, const Request& request, Remarks& remarks) {
  if (!request.options.regroup || blocks_may_wait(function)) {
    remarks.add("one tile a block: {}",
                request.options.regroup ? "blocks may wait on each other" : "regrouping is off");
    return {};
  }
  pack_loops(function, request, remarks);
  const Split chosen = choose_split(function, request, pack_blocks(function, request, remarks));
  if (!chosen.remark.empty()) remarks.add("{}", chosen.remark);
  if (chosen.parts.empty()) return chosen.grid;
  split(function, chosen.classes, chosen.parts);
  simplify(function);
  return chosen.grid;
}

} // namespace tilejit::codegen
