// Atomics on one address take turns. Where a whole axis of a tile goes to the same places, as the
// sums of packed blocks do, the block combines it first.
#include "analysis/associative.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

void merge(Rewriter& b, Op& op, const Combiner& combiner) {
  const MemoryOp access(op);
  const Type tile = access.tile();
  Type merged = tile;
  ir::Window window = access.window();
  uint32_t bits = 0;
  for (int axis = 0; axis < tile.rank(); ++axis) {
    const auto first = window.moves.begin() + tile.first_bit(axis),
               last = first + std::popcount(tile.axis_mask(axis));
    // Dead elements have been masked for the reductions that there were, and no others.
    if (!is_power_of_two(tile.shape[axis]) ||
        std::any_of(first, last, [](ir::Window::Move move) { return move.distance; }))
      continue;
    window.moves.erase(first, last);
    merged.shape[axis] = 1;
    bits |= tile.axis_mask(axis);
  }
  if (!bits) return;

  Value *value = b.broadcast(access.value(), tile.shape), *mask = access.mask();
  if (mask && mask->type.is_distributed()) {
    value = b.select(mask, value, b.constant(tile.dtype, combiner.identity(tile.dtype)));
    mask = b.reduce(Opcode::bit_or, mask, bits, merged.shape);
  }
  Values operands = {b.partition(access.view().value(), merged.shape, window)};
  llvm::append_range(operands, access.indices());
  operands.push_back(b.reduce(combiner.opcode, value, bits, merged.shape));
  if (mask) operands.push_back(mask);
  b.create(Opcode::atomic, merged, operands, op.attribute);
  b.erase();
}

} // namespace

void merge_atomics(Function& function) {
  if (!ir::contains_op(*function.body, Opcode::atomic)) return;
  const Uses uses(function);
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (const std::optional<Combiner> combiner = Combiner::of_unread_atomic(op, uses);
        combiner && MemoryOp(op).has_scalar_indices() && size_of(op.result()->type.dtype) >= 4)
      merge(b, op, *combiner);
  });
  drop_dead(function);
}

} // namespace tilejit::codegen
