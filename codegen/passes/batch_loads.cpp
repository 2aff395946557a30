// A loop that loads a little and waits for it leaves memory idle. This makes each trip of the new
// loop issue the loads of several old trips, and then run those trips in order.
//
// Legal for loads from memory that the kernel never writes, whose indices follow from the counter
// by pure ops. Loads for trips that do not exist are masked off.
#include "analysis/addressing.h"
#include "analysis/uses.h"
#include "passes/passes.h"
#include "schedule/code_size.h"

namespace tilejit::codegen {
namespace {

/// Registers are the price, so the aim is stated in them. A small grid has few warps to hide
/// latency with, and registers to spare.
int registers_to_fill(const GridFacts& facts, const GridPlan& grid, int block_threads) {
  const int64_t threads = (int64_t{block_threads} << facts.total_bits) * grid.parts /
                          (int64_t{grid.pack[0]} * grid.pack[1] * grid.pack[2]);
  return threads >= 1 << 17 && !grid.has_shares      ? 8
         : threads >= 1 << 16 || block_threads > 512 ? 32
                                                     : 64;
}

/// The ops of `loop` that can run ahead: the loads, and what they need.
DenseSet<const Op*> early_ops(const Op& loop, const MemoryAnalysis& memory) {
  const Block& body = loop.body();
  DenseSet<const Value*> known = {body.arguments.back()};
  DenseSet<const Op*> early;
  for (const Op* op : body.ops) {
    if (!op->regions.empty() || llvm::any_of(op->operands, [&](const Value* x) {
          return x->block() == &body && !known.contains(x);
        }))
      continue;
    if (op->is_pure()) known.insert(op->result());
    if (op->opcode == Opcode::tile_load && memory.is_read_only(MemoryOp(*op))) early.insert(op);
  }
  for (const Op* op : llvm::reverse(body.ops))
    if (early.contains(op))
      for (const Value* operand : op->operands)
        if (operand->def && operand->block() == &body) early.insert(operand->def);
  return early;
}

int registers_loaded(const Op& load, const MemoryAnalysis& memory, int threads) {
  const MemoryOp access(load);
  const int64_t elements = std::max<int64_t>(access.tile().size() / threads, 1);
  const int64_t vector = std::min(elements, int64_t{1} << memory.addressing(access).vector_bits);
  return static_cast<int>(elements / vector * cdiv(vector * size_of(access.tile().dtype), 4));
}

Values run_batch(Builder& b, const Op& loop, const DenseSet<const Op*>& early, int trips,
                 Value* batch, ArrayRef<Value*> initial) {
  const Block& body = loop.body();
  Value* first = b.with_number(Opcode::mul, batch, trips);
  Value* left = b.binary(Opcode::sub, loop.control(), first);
  std::vector<ir::ValueMap> maps(trips);
  Values exists;
  for (int trip = 0; trip < trips; ++trip) {
    maps[trip][body.arguments.back()] = b.with_number(Opcode::add, first, trip);
    exists.push_back(trip ? b.binary(Opcode::lt, b.integer(left->type.dtype, trip), left)
                          : b.constant(bool_, 1));
    for (const Op* op : body.ops) {
      if (!early.contains(op)) continue;
      Value* mask = exists.back();
      const bool is_load = op->opcode == Opcode::tile_load;
      Value* own = is_load ? MemoryOp(*op).mask() : nullptr;
      if (own) mask = b.binary(Opcode::bit_and, ir::mapped(maps[trip], own), mask);
      Op& copy = b.clone(*op, maps[trip]);
      if (own) copy.operands.pop_back();
      if (is_load && (own || trip)) copy.operands.push_back(mask);
    }
  }

  Values carried(initial.begin(), initial.end());
  for (int trip = 0; trip < trips; ++trip) {
    const Op& guarded = b.if_then(exists[trip], carried, [&](Builder& inside) {
      ir::ValueMap& map = maps[trip];
      for (auto [argument, value] : llvm::zip(body.arguments, carried)) map[argument] = value;
      for (const Op* op : body.ops)
        if (!early.contains(op)) inside.clone(*op, map);
      Values next;
      for (Value* yield : body.yields) next.push_back(ir::mapped(map, yield));
      return next;
    });
    carried.assign(guarded.results.begin(), guarded.results.end());
  }
  return carried;
}

} // namespace

void batch_loads(Function& function, const Request& request, const GridPlan& grid,
                 Remarks& remarks) {
  if (!request.options.regroup || ir::contains_op(*function.body, Opcode::mma)) return;
  const MemoryAnalysis memory(function, request.facts);
  const int threads = team_of(*function.body).threads;
  const int room = static_cast<int>(room_to_grow(function));
  ir::rewrite(function, [&](Rewriter& b, Op& loop) {
    if (loop.opcode != Opcode::for_loop ||
        ir::contains_op(loop.body(), [](const Op& op) { return op.is_loop(); }))
      return;
    const DenseSet<const Op*> early = early_ops(loop, memory);
    int registers = 0;
    int64_t loaded = 0;
    bool gathers = false;
    for (const Op* op : early) {
      if (op->opcode != Opcode::tile_load) continue;
      registers += registers_loaded(*op, memory, threads);
      loaded += op->result()->type.size();
      gathers |= !MemoryOp(*op).has_scalar_indices();
    }
    // Loads that are spread over far larger tiles are held by many threads, in too many registers.
    const int64_t largest = largest_tile(loop.body());
    if (registers == 0 || (largest >= 16 * loaded && largest >= 32 * threads)) return;
    constexpr int most_trips = 16, most_ops = 400;
    // A gather waits for its indices first, so a trip takes twice as long. But its addresses take
    // registers too, which a large grid would rather have for more warps.
    int aim = registers_to_fill(request.facts.grid, grid, threads);
    if (gathers && aim > 8) aim *= 2;
    const int trips = static_cast<int>(std::bit_floor<unsigned>(
        std::min({aim / registers, most_trips, most_ops / count_of(loop.body().ops), room})));
    if (trips < 2) return;

    remarks.add("the loop at {} loads {} trips at a time", location_text(loop.at), trips);
    const Op& batched = b.for_loop(b.with_number(Opcode::cdiv, loop.control(), trips),
                                   ArrayRef<Value*>(loop.operands).drop_back(),
                                   [&](Builder& body, Value* batch, ArrayRef<Value*> carried) {
                                     return run_batch(body, loop, early, trips, batch, carried);
                                   });
    b.replace(loop, batched.results);
  });
  simplify(function);
}

} // namespace tilejit::codegen
