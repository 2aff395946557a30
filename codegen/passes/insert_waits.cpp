// wgmma returns before it has read its operands or written its result, which is a token until a
// wait makes it a tile. Products finish in order. A wait goes in front of the first op that needs
// a result, or that would overwrite what a product still reads, and stages are released after it.
//
// What is still running at the end of a loop's trip runs on into the next: the loop then carries
// its token and its stages. So the tensor cores need never stand idle.
#include "analysis/stages.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

struct Running {
  const Op* product;
  const Op* head; ///< the op that set up its accumulator
  /// Both are null once a later product has taken over the accumulator.
  Value *token, *result;
  Values stages = {}; ///< that it reads
  SmallVector<Op*> releases = {};
  Value* is_real = nullptr; ///< for a product of the trip before: whether there was such a trip
};
using Queue = SmallVector<Running>;

/// The assembler follows running products through straight code and plain branches only.
bool needs_all_done(const Op& op) {
  const auto interrupts = [&](const Op& inner) {
    using enum Opcode;
    return inner.is_loop() || inner.opcode == print || inner.opcode == assert_true ||
           (&inner != &op &&
            llvm::is_contained(ArrayRef<Opcode>({mma, wgmma, ring_acquire, ring_release}),
                               inner.opcode));
  };
  return interrupts(op) || llvm::any_of(op.regions, [&](const Block* region) {
           return ir::contains_op(*region, interrupts);
         });
}

/// The assembler keeps an operand's registers until the wait only within a trip. Past its end, it
/// gives them to other values while wgmma still reads them.
bool reads_registers(const Op& product) {
  return llvm::any_of(product.operands,
                      [](const Value* x) { return x->type.kind == Type::Kind::fragments; });
}

/// How many of `running`, oldest first, it takes to include all that `matches`.
int through_last(const Queue& running, function_ref<bool(const Running&)> matches) {
  return static_cast<int>(running.rend() - llvm::find_if(llvm::reverse(running), matches));
}

int needed_by(const Op& op, const Queue& running, const Value* except = nullptr) {
  if (running.empty() || needs_all_done(op)) return count_of(running);
  int needed = 0;
  ir::for_each_use(op, [&](const Value* used) {
    if (used != except)
      needed = std::max(needed,
                        through_last(running, [&](const Running& r) { return r.result == used; }));
  });
  return needed;
}

/// Waits for the oldest `count`. `newer` products have started since the last in the queue.
void finish(Builder& b, Queue& running, int count, int newer = 0) {
  if (count == 0) return;
  Op& wait = b.create(Opcode::mma_wait, {}, {}, ir::Pending{count_of(running) - count + newer});
  for (const Running& done : ArrayRef<Running>(running).take_front(count)) {
    if (done.token) {
      wait.operands.push_back(done.token);
      wait.results.push_back(done.result);
      done.result->def = &wait;
      done.result->owner = nullptr;
    }
    for (Op* release : done.releases) {
      if (done.is_real) release->operands.push_back(done.is_real);
      b.append(*release);
    }
  }
  running.erase(running.begin(), running.begin() + count);
}

/// With the newest product still to run, waiting for the others costs the tensor cores nothing.
void free_stages(Builder& b, Queue& running) {
  if (running.empty()) return;
  finish(b, running, through_last(running, [&](const Running& r) {
           return &r != &running.back() && !r.releases.empty();
         }));
}

Value* to_token(Builder& b, Value* tile, const Op& product) {
  Value* token = b.value(Opcode::to_token, tile->type.with(Type::Kind::token), tile);
  token->annotations.set(product.annotations.get<Product>().layouts.accumulator);
  return token;
}

class Inserter {
public:
  Inserter(Function& function, Waits waits) : function_(function), waits_(waits), uses_(function) {
    Queue running = run(*function.body);
    Builder at_end(function, *function.body, function.at);
    finish(at_end, running, count_of(running));
  }

private:
  /// Returns what is still running at the end.
  Queue run(Block& block) {
    Builder b(function_, block, function_.at);
    Queue running;
    DenseSet<const Op*> packed_lately;
    for (Op* op : std::exchange(block.ops, {})) {
      b.at = op->at;
      if (op->opcode == Opcode::ring_release) {
        const int readers = through_last(running, [&](const Running& r) {
          return llvm::is_contained(r.stages, op->operands[1]);
        });
        readers ? running[readers - 1].releases.push_back(op) : void(b.append(*op));
        continue;
      }
      if (op->opcode == Opcode::mma && waits_ == Waits::adjacent) pack_again(b, *op);
      if (runs_on(*op, Engine::wgmma)) {
        Op* packing = op->operands[op->annotations.get<Product>().exchanged]->defined_by(
            Opcode::to_fragments);
        if (packing && packing->parent == &block && waits_ == Waits::late &&
            !packed_lately.contains(packing))
          packing->annotations.set(Eager{});
        packed_lately.clear();
        start(b, *op, running);
        continue;
      }
      if (op->opcode == Opcode::to_fragments) packed_lately.insert(op);
      if (op->opcode == Opcode::ring_acquire) free_stages(b, running);
      finish(b, running, needed_by(*op, running));
      op->kind() == OpKind::control ? run_regions(b, *op) : void(b.append(*op));
    }
    return running;
  }

  static void pack_again(Builder& b, Op& mma) {
    ir::ValueMap copies;
    for (Value*& operand : mma.operands)
      if (operand->type.kind == Type::Kind::fragments)
        operand = b.clone(*operand->def, copies).result();
  }

  void start(Builder& b, Op& op, Queue& running) {
    Value *sums = op.operands.pop_back_val(), *result = op.results.pop_back_val();
    Running started{&op, &op, function_.add_result(op, result->type.with(Type::Kind::token)),
                    result};
    started.token->annotations.set(op.annotations.get<Product>().layouts.accumulator);
    const int before = through_last(running, [&](const Running& r) { return r.result == sums; });
    if (before && uses_.is_single(sums)) {
      Running& earlier = running[before - 1];
      op.operands.push_back(std::exchange(earlier.token, nullptr));
      earlier.result = nullptr;
      started.head = earlier.head;
    } else if (!sums->defined_by(Opcode::broadcast) || sums->def->operands[0]->constant() != 0) {
      finish(b, running, before);
      op.operands.push_back(to_token(b, sums, op));
      started.head = op.operands.back()->def;
    }
    for (const Value* operand : op.operands)
      if (Value* stage = stage_of(operand)) started.stages.push_back(stage);
    op.opcode = Opcode::wgmma;
    b.append(op);
    running.push_back(started);
    if (waits_ != Waits::late) finish(b, running, 1);
  }

  void run_regions(Builder& b, Op& op) {
    Queue running;
    for (Block* region : op.regions) {
      running = run(*region);
      Builder at_end = b.in(*region);
      finish(at_end, running, through_last(running, [&](const Running& r) {
               return op.opcode != Opcode::for_loop || reads_registers(*r.product) ||
                      (r.result && !(uses_.is_single(r.result) && uses_.of(r.result)[0].is_yield));
             }));
      free_stages(at_end, running);
    }
    running.empty() ? void(b.append(op)) : run_into_next_trip(unless_no_trips(b, op), op, running);
  }

  /// Adds a carried value to a loop, and returns its position.
  int carry(Op& loop, Value* initial, Value* next) {
    Block& body = loop.body();
    loop.operands.insert(loop.operands.end() - 1, initial);
    function_.add_argument(body, next->type)->annotations = next->annotations;
    std::swap(body.arguments.back(), body.arguments.end()[-2]);
    body.yields.push_back(next);
    function_.add_result(loop, next->type)->annotations = next->annotations;
    return count_of(loop.results) - 1;
  }

  /// Returns a builder for where the loop now belongs. A way round it that joined before the last
  /// wait would have the assembler copy running accumulators, and so give up on overlap.
  Builder unless_no_trips(Builder& b, Op& loop) {
    Op& branch = b.create(Opcode::if_else, {}, is_positive(b, loop.control()));
    Block &then = *function_.new_block(&branch), &otherwise = *function_.new_block(&branch);
    otherwise.yields.assign(loop.operands.begin(), loop.operands.end() - 1);
    branch.results = std::exchange(loop.results, {});
    for (Value* result : branch.results) {
      result->def = &branch;
      then.yields.emplace_back(function_.add_result(loop, result->type))->annotations =
          result->annotations;
    }
    return b.in(then);
  }

  void run_into_next_trip(Builder b, Op& loop, const Queue& running) {
    Block& body = loop.body();
    const std::vector<Op*> ops = std::exchange(body.ops, {});
    Builder inside = b.in(body);
    Value* follows_a_trip = is_positive(inside, body.arguments.back());

    // The same products, as the next trip sees them, and as the code after the loop does.
    Queue in_trip = running, after = running;
    for (auto [product, next, last] : llvm::zip(running, in_trip, after)) {
      next.stages.clear();
      next.is_real = follows_a_trip;
      for (auto [argument, yield] : llvm::zip(body.arguments, body.yields))
        if (llvm::is_contained(product.stages, yield)) next.stages.push_back(argument);
      for (auto [release, again] : llvm::zip(next.releases, last.releases)) {
        const int i = carry(loop, b.value(Opcode::no_stage, release->operands[1]->type, {}),
                            release->operands[1]);
        again = function_.new_op(Opcode::ring_release, release->at);
        again->annotations = release->annotations;
        again->operands = {release->operands[0], loop.results[i]};
        release->operands[1] = body.arguments[i];
      }
      if (!product.token) continue;
      // The token takes the tile's place among the carried values; the waits now define the tile.
      const int tile =
          static_cast<int>(llvm::find(body.yields, product.result) - body.yields.begin());
      const int token =
          carry(loop, to_token(b, loop.operands[tile], *product.product), product.token);
      std::tie(next.token, next.result) = std::pair(body.arguments[token], body.arguments[tile]);
      std::tie(last.token, last.result) = std::pair(loop.results[token], loop.results[tile]);
      for (auto* list : {&loop.operands, &body.arguments, &body.yields})
        list->erase(list->begin() + tile);
      loop.results.erase(loop.results.begin() + tile);
    }
    wait_in_next_trip(inside, ops, in_trip);
    b.append(loop);
    finish(b, after, count_of(after));
  }

  void wait_in_next_trip(Builder& b, ArrayRef<Op*> ops, Queue& running) const {
    // Once a new product has started, the assembler cannot tell that one from the trip before is
    // done. So only those that are added to in place may run that far.
    const auto adds_in_place = [&](const Running& r) {
      return r.head->opcode == Opcode::to_token && r.head->operands[0] == r.result &&
             uses_.is_single(r.result);
    };
    int started = 0;
    for (Op* op : ops) {
      ir::follow_replacements(op->operands);
      auto* own = llvm::find_if(running, [&](const Running& r) { return r.token && r.head == op; });
      if (own != running.end() && adds_in_place(*own)) {
        op->result()->replacement = std::exchange(own->token, nullptr);
        own->result = nullptr;
        continue;
      }
      const bool ends_all =
          op->opcode == Opcode::mma_wait || (op->opcode == Opcode::ring_acquire && started > 0);
      const int overwritten = through_last(running, [&](const Running& r) {
        if (ends_all || (r.token && r.head == op)) return true;
        if (op->opcode == Opcode::wgmma) return r.token && !adds_in_place(r);
        if (op->opcode == Opcode::ring_release)
          return llvm::is_contained(r.stages, op->operands[1]);
        return op->opcode != Opcode::stage_tile &&
               llvm::any_of(ArrayRef<Value*>(r.product->operands).take_front(2),
                            [&](const Value* x) { return x->def == op; });
      });
      const int count = std::max(overwritten, needed_by(*op, running));
      const bool gives_tiles = llvm::any_of(ArrayRef<Running>(running).take_front(count),
                                            [](const Running& r) { return r.token; });
      finish(b, running, gives_tiles && started == 0 ? count_of(running) : count, started);
      b.append(*op);
      started += op->opcode == Opcode::wgmma;
    }
    finish(b, running, count_of(running), started);
  }

  Function& function_;
  Waits waits_;
  const Uses uses_;
};

void mark_waits_after_work(const Block& block) {
  // With two trips in view, the assembler finds work to fill the wait by itself.
  const Pipelined* pipelined = block.parent ? block.parent->annotations.find<Pipelined>() : nullptr;
  const bool is_unrolled = pipelined && pipelined->unrolled > 1;
  bool has_worked = false;
  for (Op* op : block.ops) {
    if (op->opcode == Opcode::mma_wait && has_worked && !is_unrolled)
      op->annotations.set(AfterWork{});
    if (op->opcode == Opcode::mma_wait || op->opcode == Opcode::wgmma) has_worked = false;
    has_worked |= op->kind() == OpKind::elementwise && op->result()->type.is_distributed();
    for (const Block* region : op->regions) mark_waits_after_work(*region);
  }
}

} // namespace

void insert_waits(Function& function, Waits waits) {
  if (!ir::contains_op(*function.body, Opcode::mma)) return;
  const Inserter inserter(function, waits);
  drop_dead(function);
  mark_waits_after_work(*function.body);
}

} // namespace tilejit::codegen
