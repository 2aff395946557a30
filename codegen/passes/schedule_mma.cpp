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
      mma.in_place = uses_.is_single(accumulator) && accumulator->block() == op->parent &&
                     (!accumulator->def || accumulator->defined_by(Opcode::mma));
    }
    schedule(*function.body);
  }

private:
  struct Running {
    Values results;
    SmallVector<int64_t> releases;
  };

  bool is_async(const Op& op) const {
    return op.opcode == Opcode::mma && plan_.mmas.find(&op)->second.shape.engine == Engine::wgmma;
  }

  bool adds_in_place(const Op& op) const {
    return is_async(op) && plan_.mmas.find(&op)->second.in_place;
  }

  bool must_wait(const Op& op, const Running& running) const {
    return op.kind() == OpKind::control || plan_.scratch.count(&op) ||
           llvm::any_of(op.operands, [&](const Value* operand) {
             return llvm::is_contained(running.results, operand) &&
                    !(adds_in_place(op) && operand == op.operands[2]);
           });
  }

  static void release(Builder& b, ArrayRef<int64_t> rings) {
    for (const int64_t ring : rings) b.create(Opcode::ring_release, {}, {}, ring);
  }

  static void release_if_positive(Builder& b, Value* count, ArrayRef<int64_t> rings) {
    b.if_then(b.binary(Opcode::lt, b.integer(count->type.dtype, 0), count), {}, [&](Builder& then) {
      release(then, rings);
      return Values();
    });
  }

  static void finish(Builder& b, Running& running) {
    if (!running.results.empty()) b.create(Opcode::mma_wait, {}, running.results);
    release(b, running.releases);
    running = {};
  }

  /// Whether every product in the loop adds, in place, to a carried value that nothing else reads.
  bool only_accumulates(const Op& loop) const {
    const Block& body = loop.body();
    int products = 0, chained = 0;
    for (const Op* op : body.ops) {
      if (op->kind() == OpKind::control || plan_.scratch.count(op) ||
          (op->opcode == Opcode::ring_release && plan_.rings[op->number].stages < 2) ||
          (is_async(*op) && op->operands[0]->type.is_distributed()))
        return false;
      products += is_async(*op);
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

  /// Returns what is still running after the loop.
  Running overlap_trips(const Op& loop) {
    Block& body = loop.body();
    Running running;
    for (const Op* op : body.ops)
      if (op->opcode == Opcode::ring_release) running.releases.push_back(op->number);
    Builder b(function_, body, loop.at);
    bool waited = false;
    for (Op* op : std::exchange(body.ops, {})) {
      if (op->opcode != Opcode::ring_release) b.append(*op);
      if (!is_async(*op) || std::exchange(waited, true)) continue;
      b.create(Opcode::mma_wait, {}, {}, 1);
      release_if_positive(b, body.arguments.back(), running.releases);
    }
    for (auto [result, yield] : llvm::zip(loop.results, body.yields))
      if (yield->def && is_async(*yield->def)) running.results.push_back(result);
    return running;
  }

  void schedule(Block& block) {
    Builder b(function_, block, function_.at);
    Running running;
    for (Op* op : std::exchange(block.ops, {})) {
      if (op->opcode == Opcode::ring_release && !running.results.empty()) {
        running.releases.push_back(op->number);
        continue;
      }
      if (must_wait(*op, running)) finish(b, running);
      b.at = op->at;
      b.append(*op);
      if (is_async(*op)) {
        llvm::erase_if(running.results, [&](const Value* x) { return x == op->operands[2]; });
        running.results.push_back(op->result());
      } else if (op->opcode == Opcode::for_loop && only_accumulates(*op)) {
        const Running last = overlap_trips(*op);
        b.create(Opcode::mma_wait, {}, last.results);
        release_if_positive(b, op->control(), last.releases);
      } else if (op->kind() == OpKind::control) {
        for (Block* region : op->regions) schedule(*region);
      }
    }
    finish(b, running);
  }

  Function& function_;
  Plan& plan_;
  const Uses uses_;
};

} // namespace

void schedule_mma(Function& function, Plan& plan) { const Scheduler scheduler(function, plan); }

} // namespace tilejit::codegen
