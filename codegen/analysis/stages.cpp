#include "analysis/stages.h"

#include "analysis/positions.h"

#include <llvm/ADT/SetVector.h>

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
  using Ages = DenseMap<const Value*, int>;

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

/// Where a value is used: by an op of the block, or with no op, by its yield.
struct Site {
  const Block* block;
  const Op* op;
};
using Sites = SmallVector<Site, 4>;

void add_sites(const Value* value, const Uses& uses, Sites& ends, Sites& reads) {
  llvm::SmallSetVector<const Op*, 2> owners;
  for (const Uses::Use& use : uses.of(value)) {
    if (use.is_yield)
      owners.insert(use.op);
    else if (use.op->opcode == Opcode::stage_tile)
      add_sites(use.op->result(), uses, reads, reads);
    else
      ends.push_back({use.op->parent, use.op});
  }
  for (const Op* owner : owners)
    for (const Block* region : owner->regions)
      ends.append(llvm::count(region->yields, value), {region, nullptr});
}

/// Each way through `block` must meet just one of `ends`, and none of `reads` after that.
const char* fault_in(const Block& block, Sites ends, Sites reads, const Positions& positions) {
  for (Sites* sites : {&ends, &reads})
    llvm::erase_if(*sites, [&](const Site& site) { return !block.contains(site.block); });
  if (ends.empty()) return "is never given up";
  // The op of `block` that a site is, or lies in.
  const auto holder = [&](const Site& site) {
    return site.block == &block ? site.op : &site.block->parent->ancestor_in(block);
  };
  const Op* end = holder(ends[0]);
  for (const Site& other : llvm::drop_begin(ends))
    if (holder(other) != end || ends[0].block == &block || other.block == &block)
      return "is given up twice";
  for (const Site& read : reads)
    if (const Op* op = holder(read);
        end && (!op || positions.of(*op).first > positions.of(*end).first))
      return "is read after its release";
  if (ends[0].block == &block) return nullptr;
  if (end->is_loop()) return "is given up on every trip of a loop";
  for (const Block* side : end->regions) {
    if (llvm::none_of(ends, [&](const Site& site) { return side->contains(site.block); }))
      return "is given up on one side of a branch only";
    if (const char* problem = fault_in(*side, ends, reads, positions)) return problem;
  }
  return nullptr;
}

const char* fault(const Value* value, const Uses& uses, const Positions& positions) {
  Sites ends, reads;
  add_sites(value, uses, ends, reads);
  return fault_in(*value->block(), ends, reads, positions);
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
