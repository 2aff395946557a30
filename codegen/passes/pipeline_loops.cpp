// Carries out a LoopOrder. With some ops a trip late, a loop of n trips becomes
//
//     if n > 0:  early(0);  for j < n - 1: early(j + 1) and late(j), in order;  late(n - 1)
//
// and what the late ops need from the early ones is carried from trip to trip.
#include "passes/passes.h"
#include "schedule/loop_order.h"

#include <llvm/ADT/SetVector.h>

namespace tilejit::codegen {
namespace {

Values mapped(const ir::ValueMap& map, ArrayRef<Value*> values) {
  Values found;
  for (Value* value : values) found.push_back(ir::mapped(map, value));
  return found;
}

ir::ValueMap bound(ArrayRef<Value*> names, ArrayRef<Value*> values) {
  ir::ValueMap map;
  for (auto [name, value] : llvm::zip(names, values)) map[name] = value;
  return map;
}

class Rotator {
public:
  Rotator(const Op& loop, const LoopOrder& order) : loop_(loop), body_(loop.body()), order_(order) {
    const auto hand_on = [&](Value* value) {
      if (value->block() == &body_ && !order.late.contains(value->def) &&
          !order.late_carried.contains(value))
        handed_on_.insert(value);
    };
    for (const Op* op : order.ops)
      if (order.late.contains(op)) ir::for_each_use(*op, hand_on);
  }

  Values build(Builder& b) const {
    const ArrayRef<Value*> initial = ArrayRef<Value*>(loop_.operands).drop_back();
    ir::ValueMap first = for_early_ops(initial, b.integer(loop_.control()->type.dtype, 0));
    copy(b, &first, nullptr);
    Op& rotated = b.for_loop(b.with_number(Opcode::sub, loop_.control(), 1), state(first, initial),
                             [&](Builder& inside, Value* trip, ArrayRef<Value*> before) {
                               ir::ValueMap early = for_early_ops(
                                                before, inside.with_number(Opcode::add, trip, 1)),
                                            late = for_late_ops(before);
                               copy(inside, &early, &late);
                               return state(early, mapped(late, body_.yields));
                             });
    rotated.annotations.set(Pipelined{.peeled = 1});
    ir::ValueMap last = for_late_ops(rotated.results);
    copy(b, nullptr, &last);
    Values results = mapped(last, body_.yields);
    for (int i = 0; i < count_of(results); ++i)
      if (!is_late(i)) results[i] = rotated.results[i];
    return results;
  }

private:
  bool is_late(int carried) const { return order_.late_carried.contains(body_.arguments[carried]); }

  /// The rotated loop carries the loop's own values, and then those that are handed on.
  Values state(const ir::ValueMap& early, ArrayRef<Value*> late_values) const {
    Values all = mapped(early, body_.yields);
    for (int i = 0; i < count_of(all); ++i)
      if (is_late(i)) all[i] = late_values[i];
    all.append(mapped(early, handed_on_.getArrayRef()));
    return all;
  }

  ir::ValueMap for_early_ops(ArrayRef<Value*> state, Value* trip) const {
    ir::ValueMap map = bound(body_.arguments, state);
    map[body_.arguments.back()] = trip;
    return map;
  }

  ir::ValueMap for_late_ops(ArrayRef<Value*> state) const {
    ir::ValueMap map = bound(handed_on_.getArrayRef(), state.drop_front(body_.yields.size()));
    for (int i = 0; i < count_of(body_.yields); ++i)
      if (is_late(i)) map[body_.arguments[i]] = state[i];
    return map;
  }

  void copy(Builder& b, ir::ValueMap* early, ir::ValueMap* late) const {
    for (const Op* op : order_.ops)
      if (ir::ValueMap* map = order_.late.contains(op) ? late : early) b.clone(*op, *map);
  }

  const Op& loop_;
  const Block& body_;
  const LoopOrder& order_;
  llvm::SetVector<Value*> handed_on_;
};

/// Two trips at a time, and then the one that is left over.
Values unroll(Builder& b, const Op& loop) {
  const Block& body = loop.body();
  const auto trip = [&](Builder& inside, Value* number, ArrayRef<Value*> carried) {
    ir::ValueMap map = bound(body.arguments, carried);
    map[body.arguments.back()] = number;
    for (const Op* op : body.ops) inside.clone(*op, map);
    return mapped(map, body.yields);
  };
  Value* count = b.with_number(Opcode::max, loop.control(), 0);
  Op& pairs =
      b.for_loop(b.with_number(Opcode::shr, count, 1), ArrayRef<Value*>(loop.operands).drop_back(),
                 [&](Builder& inside, Value* pair, ArrayRef<Value*> carried) {
                   Value* even = inside.with_number(Opcode::mul, pair, 2);
                   const Values between = trip(inside, even, carried);
                   return trip(inside, inside.with_number(Opcode::add, even, 1), between);
                 });
  pairs.annotations.set(Pipelined{loop.annotations.has<Pipelined>(), 2});
  const Op& rest = b.if_then(
      is_positive(b, b.with_number(Opcode::bit_and, count, 1)), pairs.results, [&](Builder& then) {
        return trip(then, then.with_number(Opcode::sub, count, 1), pairs.results);
      });
  return {rest.results.begin(), rest.results.end()};
}

bool is_worth_pipelining(const Op& op) {
  return op.opcode == Opcode::for_loop && !op.annotations.has<FewTrips>() &&
         !ir::contains_op(op.body(), [](const Op& inner) { return inner.is_loop(); }) &&
         llvm::any_of(op.body().ops, [](const Op* inner) { return inner->opcode == Opcode::mma; });
}

const char* in_words(Overlap overlap) {
  switch (overlap) {
  case Overlap::products_first: return "starts each product as early as it can";
  case Overlap::late_products: return "runs its last products a trip late, beside other work";
  case Overlap::late_results: return "uses a product's result a trip late, beside the next product";
  default: return "issues its loads a trip ahead";
  }
}

} // namespace

void pipeline_loops(Function& function, const Facts& facts, Overlap overlap, bool unrolls,
                    Remarks& remarks) {
  if (overlap == Overlap::as_written && !unrolls) return;
  const MemoryAnalysis memory(function, facts);
  ir::rewrite(function, [&](Rewriter& b, Op& loop) {
    const std::optional<LoopOrder> order =
        is_worth_pipelining(loop) ? order_loop(loop, overlap, memory) : std::nullopt;
    if (!order) return;
    remarks.add("the loop at {} {}", location_text(loop.at), in_words(overlap));
    if (order->late.empty()) {
      loop.body().ops = order->ops;
      return;
    }
    b.replace(loop,
              b.if_then(is_positive(b, loop.control()), ArrayRef<Value*>(loop.operands).drop_back(),
                        [&](Builder& then) { return Rotator(loop, *order).build(then); })
                  .results);
  });
  ir::rewrite(function, [&](Rewriter& b, Op& loop) {
    if (!unrolls || !is_worth_pipelining(loop)) return;
    remarks.add(
        "the loop at {} makes two trips at a time, so that each overlaps the other's products",
        location_text(loop.at));
    b.replace(loop, unroll(b, loop));
  });
  drop_dead(function);
}

} // namespace tilejit::codegen
