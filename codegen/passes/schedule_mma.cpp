// wgmma returns before it has read its operands or written its result. A wait goes in front of the
// first op that needs either, and the stages that it read are released after that wait.
//
// A loop that only accumulates keeps its last product running into the next trip, and releases a
// trip's stages one trip late. The tensor cores then never stand idle.
#include "analysis/uses.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

class Scheduler {
public:
  Scheduler(Function& function, Plan& plan) : function_(function), plan_(plan), uses_(function) {
    for (auto& [op, mma] : plan.mmas) {
      const Value* accumulator = op->operands[2];
      if (uses_.is_single(accumulator) && accumulator->block() == op->parent &&
          (!accumulator->def || accumulator->defined_by(Opcode::mma)))
        mma.home = accumulator;
    }
    Running running = schedule(*function.body);
    Builder at_end(function, *function.body, function.at);
    finish(at_end, running, count_of(running));
  }

private:
  /// One mma that has been issued, and the stages to release once it is done.
  struct Product {
    Value* result; ///< null once a later product has taken over its registers
    SmallVector<int64_t> releases = {};
  };
  using Running = SmallVector<Product>;

  bool adds_in_place(const Op& op) const {
    return plan_.is_wgmma(op) && plan_.mmas.find(&op)->second.home == op.operands[2];
  }

  /// How many of the running products, oldest first, must be done before `op`.
  int needed_by(const Op& op, const Running& running) const {
    const auto synchronises = [&](const Op& inner) {
      return inner.is_loop() || plan_.scratch.count(&inner) ||
             (&inner != &op && (inner.opcode == Opcode::mma || inner.kind() == OpKind::effect));
    };
    if (synchronises(op) || llvm::any_of(op.regions, [&](const Block* region) {
          return ir::contains_op(*region, synchronises);
        }))
      return count_of(running);
    int needed = 0;
    ir::for_each_use(op, [&](const Value* used) {
      if (adds_in_place(op) && used == op.operands[2]) return;
      for (int i = needed; i < count_of(running); ++i)
        if (running[i].result == used) needed = i + 1;
    });
    return needed;
  }

  static void release(Builder& b, ArrayRef<int64_t> rings) {
    for (const int64_t ring : rings) b.create(Opcode::ring_release, {}, {}, ir::Count{int(ring)});
  }

  static void release_if_positive(Builder& b, Value* count, ArrayRef<int64_t> rings) {
    b.if_then(b.binary(Opcode::lt, b.integer(count->type.dtype, 0), count), {}, [&](Builder& then) {
      release(then, rings);
      return Values();
    });
  }

  static void finish(Builder& b, Running& running, int count) {
    if (count == 0) return;
    const ArrayRef<Product> done = ArrayRef<Product>(running).take_front(count);
    Values results;
    for (const Product& product : done)
      if (product.result) results.push_back(product.result);
    b.create(Opcode::mma_wait, {}, results, ir::Count{count_of(running) - count});
    for (const Product& product : done) release(b, product.releases);
    running.erase(running.begin(), running.begin() + count);
  }

  /// Whether every product in the loop adds, in place, to a carried value that nothing else reads.
  bool only_accumulates(const Op& loop) const {
    const Block& body = loop.body();
    int products = 0, chained = 0;
    for (const Op* op : body.ops) {
      if (op->kind() == OpKind::control || plan_.scratch.count(op) ||
          (op->opcode == Opcode::ring_release &&
           plan_.rings[op->get<ir::Count>().value].stages < 2) ||
          (plan_.is_wgmma(*op) && op->operands[0]->type.is_distributed()))
        return false;
      products += plan_.is_wgmma(*op);
    }
    for (int i = 0; i < count_of(loop.results); ++i) {
      const Value* value = body.yields[i];
      int length = 0;
      if (uses_.is_single(value))
        for (; value->def && value->block() == &body && adds_in_place(*value->def); ++length)
          value = value->def->operands.back();
      if (value == body.arguments[i]) chained += length;
    }
    return products > 0 && chained == products;
  }

  /// `after` appends to the block that the loop has just ended.
  void overlap_trips(const Op& loop, Builder& after) {
    Block& body = loop.body();
    SmallVector<int64_t> releases;
    for (const Op* op : body.ops)
      if (op->opcode == Opcode::ring_release) releases.push_back(op->get<ir::Count>().value);
    Builder b(function_, body, loop.at);
    bool waited = false;
    for (Op* op : std::exchange(body.ops, {})) {
      if (op->opcode != Opcode::ring_release) b.append(*op);
      if (!plan_.is_wgmma(*op) || std::exchange(waited, true)) continue;
      b.create(Opcode::mma_wait, {}, {}, ir::Count{1});
      release_if_positive(b, body.arguments.back(), releases);
    }
    Values sums;
    for (auto [result, yield] : llvm::zip(loop.results, body.yields))
      if (yield->def && plan_.is_wgmma(*yield->def)) sums.push_back(result);
    after.create(Opcode::mma_wait, {}, sums, ir::Count{0});
    release_if_positive(after, loop.control(), releases);
  }

  /// The position of the carried value that `running` can stay in until the next trip, or -1.
  int carried_into(const Op& loop, const Running& running) const {
    if (running.size() != 1 || !uses_.is_single(running[0].result)) return -1;
    const Uses::Use use = uses_.of(running[0].result)[0];
    const Op& product = *running[0].result->def;
    const Op* fragments = product.operands[0]->defined_by(Opcode::to_fragments);
    const bool was_put_off = fragments && fragments->get<ir::Count>().value;
    if (!use.is_yield || use.op != &loop || !was_put_off) return -1;
    const Value* carried = loop.body().arguments[use.position];
    const Op* reader = uses_.is_single(carried) ? uses_.of(carried)[0].op : nullptr;
    const bool is_free = reader == &product || (reader && reader == product.operands[2]->def &&
                                                reader->kind() == OpKind::elementwise);
    return is_free ? use.position : -1;
  }

  /// Waits for a trip's last product at the start of the next. The assembler would move a wait at
  /// the end of the trip ahead of the work that the product is meant to overlap.
  void wait_a_trip_late(const Op& loop, const Product& product, int position, Builder& after) {
    Block& body = loop.body();
    plan_.mmas[product.result->def].home = body.arguments[position];
    const std::vector<Op*> ops = std::exchange(body.ops, {});
    Builder b(function_, body, loop.at);
    b.create(Opcode::mma_wait, {}, body.arguments[position], ir::Count{0});
    release_if_positive(b, body.arguments.back(), product.releases);
    llvm::append_range(body.ops, ops);
    after.create(Opcode::mma_wait, {}, loop.results[position], ir::Count{0});
    release_if_positive(after, loop.control(), product.releases);
  }

  /// `after` appends to the block that `owner` has just ended.
  void schedule_region(const Op& owner, Block& region, Builder& after) {
    Running running = schedule(region);
    const int position = owner.opcode == Opcode::for_loop ? carried_into(owner, running) : -1;
    Builder at_end = after.in(region);
    if (position >= 0)
      wait_a_trip_late(owner, running[0], position, after);
    else
      finish(at_end, running, count_of(running));
  }

  /// Returns what is still running at the end.
  Running schedule(Block& block) {
    Builder b(function_, block, function_.at);
    Running running;
    for (Op* op : std::exchange(block.ops, {})) {
      if (op->opcode == Opcode::ring_release && !running.empty()) {
        running.back().releases.push_back(op->get<ir::Count>().value);
        continue;
      }
      finish(b, running, needed_by(*op, running));
      b.at = op->at;
      b.append(*op);
      if (plan_.is_wgmma(*op)) {
        for (Product& product : running)
          if (product.result == op->operands[2]) product.result = nullptr;
        running.push_back({op->result()});
      } else if (op->opcode == Opcode::for_loop && only_accumulates(*op)) {
        overlap_trips(*op, b);
      } else if (op->kind() == OpKind::control) {
        for (Block* region : op->regions) schedule_region(*op, *region, b);
      }
    }
    return running;
  }

  Function& function_;
  Plan& plan_;
  const Uses uses_;
};

} // namespace

void schedule_mma(Function& function, Plan& plan) {
  if (!plan.is_cut) const Scheduler scheduler(function, plan);
}

} // namespace tilejit::codegen
