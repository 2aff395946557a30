// Between products the assembler takes a few elements at a time through a chain of ops, so the
// tiles in such a chain never exist at once. What counts is what is live when a product starts.
#include "schedule/registers.h"

#include "analysis/positions.h"

#include <numeric>

namespace tilejit::codegen {
namespace {

/// Scalars, addresses and the elements in passing.
constexpr int overhead = 28;

int words(const Layout& layout, const Type& type) {
  return static_cast<int>(cdiv(int64_t{live_registers(layout, type)} * size_of(type.dtype), 4));
}

bool only_renames(const Op& op) {
  return op.kind() == OpKind::rearrange ||
         (op.opcode == Opcode::convert_layout &&
          layout_of(op.result()).threads == layout_of(op.operands[0]).threads);
}

class Liveness {
public:
  Liveness(const Function& function, const Block& consumers)
      : uses_(function), positions_(*function.body) {
    ir::walk(consumers, [&](const Op& op) {
      for (const Value* result : op.results) add(result);
      for (const Block* region : op.regions) {
        for (const Value* argument : region->arguments) add(argument);
      }
    });
    hold_fragments(consumers);
    ir::walk(consumers, [&](const Op& op) {
      for (const Block* region : op.regions) hold_fragments(*region);
    });
  }

  /// For each position, the registers of the tiles that are live just after it.
  std::vector<int> pressure() const {
    std::vector<int> live(positions_.count() + 1);
    for (const auto& [value, lifetime] : lifetimes_) {
      live[lifetime.first] += words(layout_of(value), value->type);
      live[lifetime.last] -= words(layout_of(value), value->type);
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    return live;
  }
  int position(const Op& op) const { return positions_.of(op).first; }

private:
  void add(const Value* value) {
    if (!value->annotations.has<Layout>()) return;
    const Op* op = value->def;
    Interval lifetime = positions_.lifetime(value, uses_);
    if (value->type.kind == Type::Kind::fragments) ++lifetime.last;
    // What comes from scalars alone is made again where it is needed.
    if (op && op->is_pure() && !op->has_combiner() && op->opcode != Opcode::mma &&
        llvm::none_of(op->operands, [&](const Value* x) { return storage_.count(x); }))
      return;
    const Value* storage = storage_[value] =
        op && only_renames(*op) ? storage_.lookup(op->operands[0]) : value;
    Interval& held = lifetimes_.try_emplace(storage, lifetime).first->second;
    held.last = std::max(held.last, lifetime.last);
  }

  /// wgmma goes on reading its registers until the wait.
  void hold_fragments(const Block& block) {
    for_each_wait(block, [&](const Op& product, const Op* wait) {
      for (const Value* operand : product.operands)
        if (operand->type.kind == Type::Kind::fragments)
          lifetimes_[operand].last =
              std::max(lifetimes_[operand].last, positions_.of(wait ? *wait : *block.parent).last);
    });
  }

  const Uses uses_;
  const Positions positions_;
  DenseMap<const Value*, const Value*> storage_;
  DenseMap<const Value*, Interval> lifetimes_;
};

/// The fragments of two steps along K, of the operands that threads read from shared memory.
int registers_for_steps(const Op& op) {
  const Product& product = op.annotations.get<Product>();
  int total = 0;
  for (const bool is_right : {false, true})
    if (const Type& type = op.operands[is_right != product.exchanged]->type;
        type.kind == Type::Kind::shared)
      total += words(is_right ? product.layouts.right : product.layouts.left, type);
  if (product.engine == Engine::wgmma) return 0;
  const int two_steps = 2 * total >> product.layouts.step_bits;
  // Beside a large accumulator, the assembler reads no further ahead than there is room for.
  return words(product.layouts.accumulator, op.result()->type) >= 128 ? std::min(two_steps, 64)
                                                                      : two_steps;
}

int words_loaded_a_trip(const Block& block) {
  DenseMap<const Op*, int> by_loop;
  int most = 0;
  ir::walk(block, [&](const Op& op) {
    if (op.opcode == Opcode::tile_load && op.enclosing_loop() &&
        op.result()->annotations.has<Layout>())
      most = std::max(most, by_loop[op.enclosing_loop()] +=
                            words(layout_of(op.result()), op.result()->type));
  });
  return most;
}

int producer_wants(const Block& producer) {
  if (team_of(producer).is_one_lane) return 40;
  const bool holds_tiles = ir::contains_op(producer, [](const Op& op) {
    return !op.results.empty() && op.results[0]->type.is_distributed();
  });
  return holds_tiles ? 120 : 56;
}

} // namespace

RegisterPlan plan_registers(const Function& function, bool may_reallocate, int blocks_per_sm) {
  const Block &consumers = consumers_of(function), *producer = producer_of(function);
  RegisterPlan plan{.consumers = team_of(consumers),
                    .producer = producer ? team_of(*producer) : Team()};
  const bool has_wgmma = ir::contains_op(consumers, Opcode::wgmma);
  if (ir::contains_op(consumers, [](const Op& op) { return op.annotations.has<Product>(); })) {
    const Liveness liveness(function, consumers);
    const std::vector<int> pressure = liveness.pressure();
    ir::walk(consumers, [&](const Op& op) {
      // A tile that changes layout is held twice. That spills outside the loop, so it counts only
      // against giving up registers for another block.
      if (blocks_per_sm > 1 && op.opcode == Opcode::convert_layout && op.annotations.has<Scratch>())
        plan.needed = std::max(plan.needed, overhead + 2 * layout_of(op.result()).size());
      // Elements that are stored one at a time have a register and an address each. That is no
      // reason for more warpgroups, whose products would lack registers.
      if (const Access* access = op.annotations.find<Access>();
          access && access->vector == 1 && MemoryOp(op).writes() && !op.annotations.has<Boxes>()) {
        int& count = has_wgmma && blocks_per_sm == 1 ? plan.needed : plan.least;
        count = std::max(count, overhead + 2 * live_registers(access->layout, MemoryOp(op).tile()));
      }
      if (!op.annotations.has<Product>()) return;
      const int live = pressure[liveness.position(op)];
      // With two trips in view, the assembler starts on one before it is done with the other.
      const Op* loop = op.enclosing_loop();
      const Pipelined* pipelined = loop ? loop->annotations.find<Pipelined>() : nullptr;
      const int more =
          pipelined && pipelined->unrolled > 1 && op.opcode == Opcode::wgmma ? overhead : 0;
      plan.needed = std::max(plan.needed, overhead + more + live + registers_for_steps(op));
      plan.least = std::max(plan.least, overhead + more + live + registers_for_steps(op) / 4);
      // A loop round the product's own keeps its bounds, and what it derives from them.
      const Op* outer = loop ? loop->enclosing_loop() : nullptr;
      if (op.opcode == Opcode::wgmma && outer && !outer->annotations.has<OverTiles>())
        plan.nested = overhead;
      if (live > 80) plan.consumers.blocks_per_sm = 1;
    });
  } else if (words_loaded_a_trip(consumers) >= 64) {
    // Left to itself, the assembler spills some of them to fit one more block.
    plan.consumers.blocks_per_sm = 1;
  }

  plan.needed = std::max(plan.needed, plan.least);
  const int threads = plan.consumers.all_threads();
  plan.launched = threads + plan.producer.threads;
  const int groups = static_cast<int>(round_up(plan.launched, warpgroup_size)),
            even = initial_registers(groups);
  plan.available = initial_registers(plan.launched * blocks_per_sm);
  if (blocks_per_sm > 1) {
    if (!has_wgmma) plan.least = (plan.needed + plan.least) / 2 + 12;
    plan.consumers.blocks_per_sm = blocks_per_sm;
    return plan;
  }
  constexpr int slack = 40;
  const int fewest = plan.producer.is_one_lane ? 24 : 40;
  if (!may_reallocate || !producer || threads % warpgroup_size || plan.needed + slack <= even ||
      even >= max_registers)
    return plan;

  const int producers = groups - threads;
  const auto left_by = [&](int each) {
    return (even * groups - each * threads) / producers / 8 * 8;
  };
  const auto claim_beside = [&](int each) {
    return std::min((even * groups - each * producers) / threads / 8 * 8, 248);
  };
  int asked = std::clamp(
      std::max(left_by(plan.needed + slack), std::min(left_by(plan.needed + slack / 4), 40)),
      fewest, producer_wants(*producer));
  // With 24 the producer spills its scalars, while the consumers can do with a few less than ours.
  const bool squeezes = asked == 24 && plan.needed <= claim_beside(40) + 8;
  if (squeezes) asked = 40;
  const int claimed = claim_beside(asked), kept = std::min(left_by(claimed), std::max(asked, 40));
  if (claimed <= even) return plan;
  plan.producer.idle = groups - plan.launched;
  plan.producer.registers = kept;
  plan.consumers.registers = claimed;
  plan.available = claimed + (squeezes ? 8 : 0);
  plan.consumers.blocks_per_sm = 1;
  plan.launched = groups;
  return plan;
}

} // namespace tilejit::codegen
