#include "analysis/stages.h"

#include "analysis/positions.h"

namespace tilejit::codegen {
namespace {

/// Runs through the program, and counts the acquires between a stage's own and its release.
class HeldCounter {
public:
  void run(const Block& block) {
    for (const Op* op : block.ops) {
      if (op->opcode == Opcode::ring_acquire) {
        for (auto& [stage, age] : ages_) age += ring_holding(stage) == op->operands[0];
        ages_[op->result()] = 1;
      }
      if (op->opcode == Opcode::ring_release) {
        held[op->operands[0]] = std::max(held[op->operands[0]], ages_.lookup(op->operands[1]));
        ages_.erase(op->operands[1]);
      }
      if (op->kind() == OpKind::control) op->is_loop() ? run_loop(*op) : run_branches(*op);
    }
  }

  DenseMap<const Value*, int> held;

private:
  using Ages = llvm::SmallDenseMap<const Value*, int, 8>;

  void hand_on(ArrayRef<Value*> to, ArrayRef<Value*> from) {
    const Ages before = ages_;
    for (const Value* value : from) ages_.erase(value);
    for (auto [target, source] : llvm::zip(to, from))
      if (before.count(source)) ages_[target] = before.lookup(source);
  }

  void run_loop(const Op& loop) {
    // A stage may pass through each carried value in turn.
    const auto carried = llvm::count_if(
        loop.results, [](const Value* value) { return value->type.kind == Type::Kind::stage; });
    hand_on(loop.body().arguments, loop.operands);
    for (int trip = 0; trip <= carried; ++trip) {
      run(loop.body());
      hand_on(loop.body().arguments, loop.body().yields);
    }
    hand_on(loop.results, loop.body().arguments);
  }

  void run_branches(const Op& op) {
    const Ages before = ages_;
    Ages oldest;
    for (const Block* region : op.regions) {
      ages_ = before;
      run(*region);
      hand_on(op.results, region->yields);
      for (const auto& [stage, age] : ages_) oldest[stage] = std::max(oldest[stage], age);
    }
    ages_ = oldest;
  }

  Ages ages_; ///< of the stages that are held
};

const char* fault(const Value* value, const Uses& uses, const Positions& positions) {
  const Block& block = *value->block();
  const auto position = [&](const Uses::Use& use) {
    return use.op == block.parent ? INT32_MAX : positions.within(block, *use.op).first;
  };
  std::optional<int> end;
  int last_read = 0;
  for (const Uses::Use& use : uses.of(value)) {
    if (use.op->opcode == Opcode::stage_tile) {
      for (const Uses::Use& read : uses.of(use.op->result()))
        last_read = std::max(last_read, position(read));
      continue;
    }
    // The two sides of a branch may each give it up.
    const Op* holder = use.op == block.parent ? nullptr : &use.op->ancestor_in(block);
    if (end && !(end == position(use) && holder && holder->opcode == Opcode::if_else))
      return "is given up twice";
    if (holder && holder->is_loop() && (holder != use.op || use.is_yield))
      return "is given up on every trip of a loop";
    end = position(use);
  }
  return !end ? "is never given up" : last_read > *end ? "is read after its release" : nullptr;
}

} // namespace

Value* stage_of(const Value* tile) {
  const Op* op = tile->defined_by(Opcode::stage_tile);
  return op ? op->operands[0] : nullptr;
}

const Value* ring_holding(const Value* stage) {
  if (const Op* acquire = stage->defined_by(Opcode::ring_acquire)) return acquire->operands[0];
  const Op& control = stage->def ? *stage->def : *stage->owner->parent;
  return ring_holding(control.body().yields[stage->position()]);
}

DenseMap<const Value*, int> stages_held(const Function& function) {
  HeldCounter counter;
  counter.run(*function.body);
  return std::move(counter.held);
}

void verify_stages(const Function& function, StringRef pass) {
  Values linear;
  ir::walk(*function.body, [&](const Op& op) {
    const auto take = [&](ArrayRef<Value*> values) {
      for (Value* value : values)
        if (value->type.kind == Type::Kind::stage || value->type.kind == Type::Kind::token)
          linear.push_back(value);
    };
    take(op.results);
    for (const Block* region : op.regions) take(region->arguments);
  });
  if (linear.empty()) return;
  const Uses uses(function);
  const Positions positions(*function.body);
  for (const Value* value : linear)
    if (const char* problem = fault(value, uses, positions))
      internal_error(fmt::format("after {}, the {} from {} {}", pass.str(),
                                 value->type.kind == Type::Kind::stage ? "stage" : "token",
                                 location_text(value->location()), problem));
}

} // namespace tilejit::codegen
