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

/// A kernel that is ready to be packed, unless there is an obstacle.
struct Packable {
  SmallVector<PackedVariable> variables;
  size_t known_at = 0;
  SmallVector<RaggedLoop> loops;
  std::string obstacle;
};

Values packed_ids(Function& function, std::array<int, 3> factors) {
  const std::array<Value*, 3> all = gather_block_ids(function);
  Values ids;
  for (int axis = 0; axis < 3; ++axis)
    if (factors[axis] > 1) ids.push_back(all[axis]);
  return ids;
}

Packable make_packable(Function& function, const Facts& facts, const GridPlan& grid,
                       std::array<int, 3> factors, bool masks) {
  if (masks) unslice(function, facts, packed_ids(function, factors));
  const Values ids = packed_ids(function, factors);

  // The counts go just after the three ids.
  std::vector<Op*>& ops = function.body->ops;
  const std::vector<Op*> program(ops.begin() + 3, ops.end());
  ops.resize(3);
  Builder b(function, *function.body, function.at);
  Packable made;
  for (Value* id : ids) {
    const int axis = id->def->get<ir::GridAxis>().axis;
    made.variables.push_back({id, logical_blocks(b, grid, axis, id->type.dtype), factors[axis]});
  }
  made.known_at = ops.size();
  Value* exists = b.constant(bool_, 1);
  for (const PackedVariable& packed : made.variables)
    exists = b.binary(Opcode::bit_and, b.binary(Opcode::lt, packed.variable, packed.count), exists);
  for (Op* op : program) b.append(*op);
  if (masks) made.loops = predicate(function, ids, exists);
  made.obstacle = why_not_lockstep(function, *function.body, ids);
  return made;
}

void pack_blocks(Function& function, const Request& request, GridPlan& grid, Remarks& remarks) {
  std::array<int, 3> factors = blocks_to_pack(function, request);
  if (factors == grid.pack) return;

  std::string obstacle = why_not_lockstep(function, *function.body, packed_ids(function, factors));
  const bool masks = !obstacle.empty();
  if (const auto fewer = masks ? blocks_to_pack(function, request, true) : grid.pack;
      fewer != grid.pack)
    obstacle =
        make_packable(*ir::clone(function), request.facts, grid, factors = fewer, true).obstacle;
  if (!obstacle.empty()) return remarks.add("not packed: {}", obstacle);

  const Packable packable = make_packable(function, request.facts, grid, factors, masks);
  grid.pack = factors;
  remarks.add("packed {} x {} x {} logical blocks into one{}", factors[0], factors[1], factors[2],
              masks ? ", with masks where they differ" : "");
  pack(function, *function.body, packable.variables, packable.known_at);
  count_longest(function, packable.loops);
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
