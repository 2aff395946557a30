// A loop that reduces each trip's tile into a total makes its threads meet on every trip. Here it
// carries the whole tile instead, and that is reduced once:
//
//     for k:  total += sum(load(x, k))
//     for k:  totals += load(x, k);  then  total += sum(totals)
#include "analysis/associative.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

struct Deferred {
  int carried;
  Combiner combiner;
  const Op* reduce;
};

SmallVector<Deferred> deferrable(const Op& loop, const Uses& uses) {
  // The new tiles take registers, so they may be no larger than a few of those that are loaded.
  constexpr int most_tiles = 2;
  // A thread makes a shorter reduction alone.
  constexpr int least_bits = 4;
  int64_t loaded = 0;
  for (const Op* op : loop.body().ops)
    if (op->opcode == Opcode::tile_load) loaded = std::max(loaded, op->result()->type.size());
  SmallVector<Deferred> found;
  for (int i = 0; i < count_of(loop.results); ++i) {
    const std::optional<Combiner> combiner = Combiner::of(loop, i, uses);
    const Op* step = loop.body().yields[i]->def;
    if (!combiner || step->opcode != combiner->opcode) continue;
    const int side = step->operands[0] == loop.body().arguments[i];
    const Op* reduce = step->operands[side]->defined_by(Opcode::reduce);
    if (step->operands[!side] != loop.body().arguments[i] || !reduce ||
        reduce->parent != &loop.body() || !uses.is_single(reduce->result()) ||
        Combiner::of(*reduce) != combiner || reduce->operands[0]->type.size() > loaded ||
        std::popcount(reduce->get<ir::IndexBits>().mask) < least_bits)
      continue;
    found.push_back({i, *combiner, reduce});
  }
  if (count_of(found) > most_tiles) found.clear();
  return found;
}

} // namespace

void defer_reductions(Function& function) {
  if (ir::contains_op(*function.body, Opcode::mma)) return;
  const Uses uses(function);
  ir::rewrite(function, [&](Rewriter& b, Op& loop) {
    if (loop.opcode != Opcode::for_loop) return;
    const SmallVector<Deferred> all = deferrable(loop, uses);
    if (all.empty()) return;
    Values initial(loop.operands.begin(), loop.operands.end() - 1);
    for (const auto& [carried, combiner, reduce] : all) {
      const Type& type = reduce->operands[0]->type;
      initial.push_back(
          b.broadcast(b.constant(type.dtype, combiner.identity(type.dtype)), type.shape));
    }
    const int kept = count_of(loop.results);
    const Op& wider = b.for_loop(
        loop.control(), initial, [&](Builder& inside, Value* trip, ArrayRef<Value*> now) {
          for (int i = 0; i < kept; ++i) loop.body().arguments[i]->replacement = now[i];
          loop.body().arguments.back()->replacement = trip;
          for (Op* op : loop.body().ops) inside.append(*op);
          Values next = loop.body().yields;
          for (const auto& [one, totals] : llvm::zip(all, now.drop_front(kept)))
            next.push_back(inside.elementwise(
                one.combiner.opcode, {totals, one.reduce->operands[0]}, one.combiner.mode));
          return next;
        });
    Values results(wider.results.begin(), wider.results.begin() + kept);
    for (const auto& [one, totals] : llvm::zip(all, llvm::drop_begin(wider.results, kept))) {
      ir::ValueMap map;
      map[one.reduce->operands[0]] = totals;
      results[one.carried] = b.elementwise(
          one.combiner.opcode, {initial[one.carried], b.clone(*one.reduce, map).result()},
          one.combiner.mode);
    }
    b.replace(loop, results);
  });
  ir::follow_replacements(function);
  drop_dead(function);
}

} // namespace tilejit::codegen
