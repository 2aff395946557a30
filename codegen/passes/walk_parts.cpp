// With no clusters, one block does all the parts of a split tile, one after another. Registers hold
// only one part, so each reduction is a loop that loads and computes its operand anew, mostly from
// cache. A last loop does the stores.
//
//     x = load(part);  m = cluster_max(max(x))        m = max over parts of max(load(part))
//     store(part, x - m)                        =>    for each part: store(part, load(part) - m)
#include "analysis/associative.h"
#include "passes/passes.h"

#include <llvm/ADT/SetVector.h>

namespace tilejit::codegen {
namespace {

bool holds(const Op& op, function_ref<bool(const Op&)> matches) {
  return matches(op) || llvm::any_of(op.regions, [&](const Block* region) {
           return ir::contains_op(*region, matches);
         });
}
bool is_meeting(const Op& op) { return op.opcode == Opcode::cluster_reduce; }
bool is_effect(const Op& op) { return op.kind() == OpKind::effect; }
bool is_part(const Op& op) {
  return op.opcode == Opcode::block_id && op.get<ir::GridAxis>().axis == GridPlan::part_axis;
}

class Walker {
public:
  explicit Walker(Function& function) : function_(function) { survey(*function.body); }

  bool is_possible(const Facts& facts) const {
    const MemoryAnalysis memory(function_, facts);
    for (const auto* first = memory.accesses.data();
         first != memory.accesses.data() + memory.accesses.size(); ++first)
      for (const Op* second :
           ArrayRef<const Op*>(memory.accesses).drop_front(first - memory.accesses.data() + 1)) {
        const MemoryOp earlier(**first), later(*second);
        if (!memory.conflicts(earlier, later)) continue;
        // Stores move to the end, and loads are made again beside them.
        if (!later.writes() || earlier.op.parent != function_.body ||
            second->parent != function_.body ||
            (own_.count(*first) &&
             (earlier.window() != later.window() || earlier.indices() != later.indices())))
          return false;
      }
    constexpr int most_meetings = 16;
    return is_possible_ && meetings_ <= most_meetings;
  }

  void walk(Block& block, int parts) {
    Builder b(function_, block, function_.at);
    std::vector<const Op*> effects;
    for (Op* op : std::exchange(block.ops, {})) {
      b.at = op->at;
      if (is_meeting(*op)) {
        gather(b, *op, parts);
      } else if (!own_.count(op)) {
        for (Block* region : op->regions)
          if (ir::contains_op(*region, is_meeting)) walk(*region, parts);
        b.append(*op);
      } else if (holds(*op, is_effect)) {
        effects.push_back(op);
      }
    }
    if (effects.empty()) return;
    b.for_loop(b.integer(i32, parts), {}, [&](Builder& inside, Value* part, ArrayRef<Value*>) {
      make_again(inside, effects, part, parts);
      return Values();
    });
  }

private:
  bool is_own(const Value* value) const { return own_.count(value->def); }

  void survey(const Block& block) {
    for (const Op* op : block.ops) {
      if (is_meeting(*op)) {
        ++meetings_;
        is_possible_ &= op->result()->type.size() == 1 || Combiner::of(*op);
      } else if (holds(*op, is_meeting)) {
        for (const Block* region : op->regions) {
          survey(*region);
          is_possible_ &= llvm::none_of(region->yields, [&](const Value* x) { return is_own(x); });
        }
        is_possible_ &= llvm::none_of(op->operands, [&](const Value* x) { return is_own(x); });
      } else {
        bool differs = holds(*op, is_part);
        ir::for_each_use(*op, [&](const Value* x) { differs |= is_own(x); });
        if (differs) own_.insert(op);
        is_possible_ &= !differs || op->kind() != OpKind::control || op->results.empty() ||
                        !holds(*op, is_effect);
      }
    }
  }

  /// Copies `wanted` for one part, after all that they need of it.
  ir::ValueMap make_again(Builder& b, ArrayRef<const Op*> wanted, Value* part, int parts) const {
    DenseSet<const Op*> needed(wanted.begin(), wanted.end());
    for (const Op* op : llvm::reverse(own_))
      if (needed.contains(op))
        ir::for_each_use(*op, [&](const Value* x) { needed.insert(x->def); });
    Value* first = b.value(Opcode::block_id, {i32}, {}, ir::GridAxis{GridPlan::part_axis});
    Value* number = b.binary(Opcode::add, b.with_number(Opcode::mul, first, parts), part);
    ir::ValueMap map;
    for (const Op* op : own_)
      if (needed.contains(op) && is_part(*op))
        map[op->result()] = number;
      else if (needed.contains(op))
        b.clone(*op, map);
    return map;
  }

  static Values combined(Builder& b, const Op& meeting, ArrayRef<Value*> first,
                         ArrayRef<Value*> second) {
    if (const std::optional<Combiner> simple = Combiner::of(meeting))
      return {b.elementwise(simple->opcode, {first[0], second[0]}, simple->mode)};
    ir::ValueMap map;
    for (auto [argument, x] :
         llvm::zip(meeting.body().arguments, llvm::concat<Value* const>(first, second)))
      map[argument] = b.reshape(x, {});
    for (const Op* op : meeting.body().ops) b.clone(*op, map);
    Values results;
    for (auto [yield, like] : llvm::zip(meeting.body().yields, first))
      results.push_back(b.reshape(ir::mapped(map, yield), like->type.shape));
    return results;
  }

  void gather(Builder& b, const Op& meeting, int parts) const {
    Values nothing;
    std::vector<const Op*> makers;
    for (const Value* x : meeting.operands) {
      nothing.push_back(b.broadcast(b.constant(x->type.dtype, 0), x->type.shape));
      makers.push_back(x->def);
    }
    const Op& loop = b.for_loop(b.integer(i32, parts), nothing,
                                [&](Builder& inside, Value* part, ArrayRef<Value*> before) {
                                  const ir::ValueMap map = make_again(inside, makers, part, parts);
                                  Values own;
                                  for (Value* x : meeting.operands)
                                    own.push_back(ir::mapped(map, x));
                                  Values both = combined(inside, meeting, before, own);
                                  for (auto [sum, alone] : llvm::zip(both, own))
                                    sum = inside.select(is_positive(inside, part), sum, alone);
                                  return both;
                                });
    for (auto [old, total] : llvm::zip(meeting.results, loop.results)) old->replacement = total;
  }

  Function& function_;
  /// The ops that differ from part to part, in order.
  llvm::SetVector<const Op*> own_;
  int meetings_ = 0;
  bool is_possible_ = true;
};

} // namespace

bool can_walk_parts(Function& function, const Facts& facts) {
  return Walker(function).is_possible(facts);
}

void walk_parts(Function& function, int parts) {
  Walker(function).walk(*function.body, parts);
  ir::follow_replacements(function);
  simplify(function);
}

} // namespace tilejit::codegen
