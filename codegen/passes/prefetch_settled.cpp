// While a kernel of a graph waits for those before it, memory would be idle. So its first blocks
// ask the L2 for what they, or the blocks after them, will stream from tensors that no earlier
// kernel writes.
#include "analysis/addressing.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// About the length of the wait, with a small kernel or two before this one.
constexpr int idle_cycles = 10000;
constexpr int least_bytes = 4096, most_depth = 64;

/// Computes scalars again, for another trip or block.
class Remaker {
public:
  /// Whether `value` follows from the arguments, the block's number and loop counters alone.
  bool can_remake(const Value* value, int depth = most_depth) {
    if (!value->def) return !value->owner->parent || is_counter(value);
    if (const auto known = possible_.find(value); known != possible_.end()) return known->second;
    const bool can = depth > 0 && value->def->is_pure() && !value->type.is_distributed() &&
                     llvm::all_of(value->def->operands,
                                  [&](const Value* x) { return can_remake(x, depth - 1); });
    return possible_[value] = can;
  }

  /// Counters that `map` lacks are 0.
  static Value* remake(Builder& b, Value* value, ir::ValueMap& map, Value* block) {
    if (Value* known = map.lookup(value)) return known;
    if (!value->def)
      return is_counter(value) ? map[value] = b.integer(value->type.dtype, 0) : value;
    if (value->defined_by(Opcode::hardware_id)) return map[value] = block;
    for (Value* operand : value->def->operands) remake(b, operand, map, block);
    return b.clone(*value->def, map).result();
  }

private:
  static bool is_counter(const Value* value) {
    const Op* loop = value->owner->parent;
    return loop && loop->opcode == Opcode::for_loop && value == loop->body().arguments.back();
  }

  DenseMap<const Value*, bool> possible_;
};

SmallVector<const Op*, 2> loops_around(const Op& op) {
  SmallVector<const Op*, 2> loops;
  for (const Op* loop = op.enclosing_loop(); loop; loop = loop->enclosing_loop())
    loops.push_back(loop);
  return loops;
}

/// The large loads of the deepest loops whose addresses can be known ahead.
SmallVector<const Op*> streams_of(const Block& team, const MemoryAnalysis& memory) {
  SmallVector<const Op*> loads;
  Remaker remaker;
  ir::walk(team, [&](const Op& op) {
    if (op.opcode != Opcode::tile_load && op.opcode != Opcode::copy_async) return;
    const MemoryOp load(op);
    const Access* access = op.annotations.find<Access>();
    if (load.tile().bytes() >= least_bytes && memory.is_read_only(load) &&
        !memory.facts.may_be_unfinished(load.view().argument()) &&
        (!access || access->dense_axes.empty()) &&
        llvm::all_of(op.operands, [&](const Value* x) { return remaker.can_remake(x); }) &&
        llvm::all_of(loops_around(op), [&](const Op* loop) {
          return loop->opcode == Opcode::for_loop && remaker.can_remake(loop->control());
        }))
      loads.push_back(&op);
  });
  std::pair<size_t, int64_t> most;
  for (const Op* op : loads)
    most = std::max(most, {loops_around(*op).size(), MemoryOp(*op).tile().bytes()});
  llvm::erase_if(loads, [&](const Op* op) {
    return loops_around(*op).size() < most.first || 2 * MemoryOp(*op).tile().bytes() <= most.second;
  });
  return loads;
}

/// `blocks` share out `tiles`: each takes its first trips, or with no loop every `blocks`th tile.
void prefetch(Builder& b, const Op& op, Value* block, Value* launched, Value* blocks,
              int64_t tiles) {
  const MemoryOp load(op);
  const Op* loop = op.enclosing_loop();
  ir::ValueMap at_first;
  const auto wide = [&](Value* x) { return b.cast(Remaker::remake(b, x, at_first, block), f32); };
  // What is read three times or more is no stream, and such a kernel does not wait for memory.
  Value *reads = b.with_number(Opcode::mul, b.cast(launched, f32), load.tile().live_size()),
        *size = b.integer(f32, 3);
  for (const Op* around : loops_around(op))
    reads = b.binary(Opcode::mul, reads, wide(around->control()));
  for (int axis = 0; axis < load.view().rank(); ++axis)
    size = b.binary(Opcode::mul, size, wide(load.view().extent(axis)));

  Value* left = loop ? Remaker::remake(b, loop->control(), at_first, block)
                     : b.binary(Opcode::cdiv, b.binary(Opcode::sub, launched, block), blocks);
  Value* share = b.cast(b.binary(Opcode::cdiv, b.integer(u32, tiles), blocks), left->type.dtype);
  b.for_loop(b.select(b.binary(Opcode::lt, reads, size), b.binary(Opcode::min, left, share),
                      b.integer(left->type.dtype, 0)),
             {}, [&](Builder& body, Value* step, ArrayRef<Value*>) {
               ir::ValueMap map;
               if (loop) map[loop->body().arguments.back()] = step;
               Value* whose =
                   loop ? block
                        : body.binary(Opcode::add, block, body.binary(Opcode::mul, step, blocks));
               Values operands;
               for (Value* x : op.operands)
                 operands.push_back(Remaker::remake(body, x, map, whose));
               Op& made = body.create(Opcode::prefetch, {}, operands);
               if (const Boxes* boxes = op.annotations.find<Boxes>())
                 made.annotations.set(*boxes);
               else
                 made.annotations.set(op.annotations.get<Access>());
               return Values();
             });
}

} // namespace

void prefetch_settled(Function& function, const Request& request, Remarks& remarks) {
  if (!request.facts.is_dependent || !request.options.regroup) return;
  const Target& target = request.target;
  Block& team = producer_of(function) ? *producer_of(function) : consumers_of(function);
  const SmallVector<const Op*> loads = streams_of(team, MemoryAnalysis(function, request.facts));
  if (loads.empty()) return;
  int64_t bytes = 0;
  for (const Op* op : loads) bytes += MemoryOp(*op).tile().bytes();

  const std::vector<Op*> program = std::exchange(team.ops, {});
  Builder b(function, team, loads[0]->at);
  Value *block = b.value(Opcode::hardware_id, {u32}, {}),
        *launched = b.value(Opcode::hardware_count, {u32}, {}),
        *blocks = b.with_number(Opcode::min, launched, int64_t{2} * target.sms);
  b.if_then(b.binary(Opcode::lt, block, blocks), {}, [&](Builder& then) {
    for (const Op* op : loads) {
      prefetch(then, *op, block, launched, blocks,
               int64_t{idle_cycles} * target.memory_rate * target.sms / bytes);
      remarks.add("the load at {} is prefetched while earlier kernels end", location_text(op->at));
    }
    return Values();
  });
  for (Op* op : program) b.append(*op);
}

} // namespace tilejit::codegen
