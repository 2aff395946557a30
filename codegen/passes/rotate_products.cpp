// In a loop like attention's, one product feeds some arithmetic, which feeds a second product:
//
//     first(j)  between(j)  second(j)      first(j + 1)  ...
//
// Each waits for the one before it. Put off by one trip, the second product has nothing to wait
// for, and runs on the tensor cores while the threads do the arithmetic:
//
//     first(j + 1)  second(j)  between(j + 1)
#include "analysis/uses.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// The ops of a loop's body, in the order in which a rotated trip runs them.
struct Rotation {
  int accumulator = 0; ///< the carried value that the second product adds to
  /// `convert` and `second` belong to the trip before: the casts that make A, and then the rest.
  std::vector<Op*> convert, first, second, between;
  /// What `convert` and `second` take from the others.
  Values handed_on;
};

std::optional<Rotation> plan_rotation(const Op& loop, const Plan& plan, const Uses& uses) {
  const Block& body = loop.body();
  SmallVector<Op*> products;
  ir::walk(body, [&](Op& op) {
    if (op.opcode == Opcode::mma) products.push_back(&op);
  });
  if (products.size() != 2) return std::nullopt;
  const Op *first = products[0], *second = products[1];
  int registers = 0;
  for (const Op* product : products) {
    const MmaPlan& mma = plan.mmas.find(product)->second;
    if (product->parent != &body || mma.shape.engine != Engine::wgmma) return std::nullopt;
    registers += mma.layouts.accumulator.size();
  }
  const Value *a = second->operands[0], *b = second->operands[1];
  if (!a->type.is_distributed() || first->operands[0]->type.is_distributed() ||
      !uses.is_single(second->result()) || !uses.of(second->result())[0].is_yield ||
      uses.of(second->result())[0].op != &loop)
    return std::nullopt;
  // Both accumulators and A are live at once.
  constexpr int most_registers = 160;
  registers += static_cast<int>(a->type.bytes() / 4 / plan.threads);
  if (registers > most_registers || plan.threads > 256) return std::nullopt;

  Rotation rotation;
  rotation.accumulator = uses.of(second->result())[0].position;
  const Value* sums = body.arguments[rotation.accumulator];
  const Op* stage = b->block() == &body ? b->defined_by(Opcode::ring_acquire) : nullptr;
  if (b->block() == &body && !(stage && uses.is_single(b))) return std::nullopt;

  // What only serves the second product goes with it, if it is cheaper to do late than to carry.
  const DenseSet<const Value*> from_sums = uses.dependents(body.arguments[rotation.accumulator]);
  DenseSet<const Op*> late = {second}, converts;
  const auto only_serves = [&](const Value* value) {
    return llvm::all_of(uses.of(value), [&](const Uses::Use& use) {
      return !use.is_yield && late.contains(use.op);
    });
  };
  for (const Op* op : llvm::reverse(body.ops)) {
    if (stage && (op == stage || (op->opcode == Opcode::ring_release &&
                                  op->get<ir::Count>().value == stage->get<ir::Count>().value)))
      late.insert(op);
    if (!op->is_pure() || op->opcode == Opcode::mma || !op->regions.empty() ||
        op->results.size() != 1 || !only_serves(op->result()))
      continue;
    const bool makes_a = op->result() == a && op->opcode == Opcode::cast;
    if (makes_a) converts.insert(op);
    if (makes_a || op->opcode == Opcode::broadcast ||
        (op->kind() == OpKind::elementwise && from_sums.contains(op->result())))
      late.insert(op);
  }
  if (converts.empty() || from_sums.contains(a) || !only_serves(sums)) return std::nullopt;

  bool first_is_issued = false;
  for (Op* op : body.ops) {
    if (!late.contains(op)) {
      const bool follows =
          first_is_issued && !(op->opcode == Opcode::ring_release && rotation.between.empty());
      (follows ? rotation.between : rotation.first).push_back(op);
      first_is_issued |= op == first;
      continue;
    }
    (converts.contains(op) ? rotation.convert : rotation.second).push_back(op);
    for (Value* operand : op->operands)
      if (operand->block() == &body && operand != sums && !late.contains(operand->def) &&
          !llvm::is_contained(rotation.handed_on, operand))
        rotation.handed_on.push_back(operand);
  }
  return rotation;
}

class Rotator {
public:
  Rotator(const Op& loop, const Rotation& rotation, Plan& plan)
      : loop_(loop), body_(loop.body()), rotation_(rotation), plan_(plan) {}

  /// The first trip's early part, the rotated loop, and the last trip's late part.
  Values build(Builder& b) {
    Value* count = loop_.control();
    const ArrayRef<Value*> initial = ArrayRef<Value*>(loop_.operands).drop_back();
    ir::ValueMap early = bind(initial, b.integer(count->type.dtype, 0));
    copy(b, rotation_.first, early);
    copy(b, rotation_.between, early);

    const Op& rotated = b.for_loop(
        b.with_number(Opcode::sub, count, 1), state_after(early, initial[rotation_.accumulator]),
        [&](Builder& inside, Value* trip, ArrayRef<Value*> state) {
          ir::ValueMap before = handed_on(state),
                       now = bind(state, inside.with_number(Opcode::add, trip, 1));
          copy(inside, rotation_.convert, before);
          copy(inside, rotation_.first, now);
          copy(inside, rotation_.second, before);
          copy(inside, rotation_.between, now);
          return state_after(now, before[body_.yields[rotation_.accumulator]]);
        });

    ir::ValueMap last = handed_on(rotated.results);
    copy(b, rotation_.convert, last);
    copy(b, rotation_.second, last);
    Values results(rotated.results.begin(), rotated.results.begin() + initial.size());
    results[rotation_.accumulator] = last[body_.yields[rotation_.accumulator]];
    return results;
  }

private:
  ir::ValueMap bind(ArrayRef<Value*> state, Value* trip) const {
    ir::ValueMap map;
    for (auto [argument, value] : llvm::zip(body_.arguments, state)) map[argument] = value;
    map[body_.arguments.back()] = trip;
    return map;
  }

  /// A state is the loop's carried values, and then those that are handed on.
  Values state_after(const ir::ValueMap& early, Value* sums) const {
    Values state;
    for (Value* value : llvm::concat<Value* const>(body_.yields, rotation_.handed_on))
      state.push_back(ir::mapped(early, value));
    state[rotation_.accumulator] = sums;
    return state;
  }

  ir::ValueMap handed_on(ArrayRef<Value*> state) const {
    ir::ValueMap map;
    for (auto [value, carried] :
         llvm::zip(rotation_.handed_on, state.drop_front(body_.yields.size())))
      map[value] = carried;
    map[body_.arguments[rotation_.accumulator]] = state[rotation_.accumulator];
    return map;
  }

  void copy(Builder& b, ArrayRef<Op*> ops, ir::ValueMap& map) {
    for (const Op* op : ops) {
      const Op& clone = b.clone(*op, map);
      if (op->opcode == Opcode::mma) plan_.mmas[&clone] = plan_.mmas.lookup(op);
      if (!op->results.empty() && op->result()->type.kind == Type::Kind::shared)
        plan_.shared_tiles[clone.result()] = plan_.shared_tiles.lookup(op->result());
    }
  }

  const Op& loop_;
  const Block& body_;
  const Rotation& rotation_;
  Plan& plan_;
};

} // namespace

void rotate_products(Function& function, Plan& plan) {
  if (plan.mmas.size() < 2 || !plan.options.regroup) return;
  const Uses uses(function);
  DenseMap<const Op*, Rotation> rotations;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode != Opcode::for_loop) return;
    if (std::optional<Rotation> found = plan_rotation(op, plan, uses)) rotations[&op] = *found;
  });
  ir::rewrite(function, [&](Rewriter& b, Op& loop) {
    const auto found = rotations.find(&loop);
    if (found == rotations.end()) return;
    plan.note("the loop at {} runs its second product a trip late, beside other work",
              location_text(loop.at));
    Value* runs = b.binary(Opcode::lt, b.integer(loop.control()->type.dtype, 0), loop.control());
    b.replace(loop,
              b.if_then(runs, ArrayRef<Value*>(loop.operands).drop_back(), [&](Builder& then) {
                 return Rotator(loop, found->second, plan).build(then);
               }).results);
    for (const Op* op : loop.body().ops) plan.mmas.erase(op);
  });
  drop_dead(function);
}

} // namespace tilejit::codegen
