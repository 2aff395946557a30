// Dead elements may hold anything, and most ops just carry them along. The few that would let one
// reach a live element, or do harm with it, are given something harmless in its place. The masks
// compare indices with constants, so they cost nothing where a whole register is dead.
#include "analysis/associative.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// `type` with the axes that have these index bits padded, and which of its elements were live.
std::pair<Dims, Value*> padded_along(Builder& b, const Type& type, uint32_t bits) {
  Dims shape = type.shape;
  for (int axis = 0; axis < type.rank(); ++axis)
    if (type.axis_mask(axis) & bits) shape[axis] = padded(shape[axis]);
  Value* is_live = b.constant(bool_, 1);
  for (int axis = 0; axis < type.rank(); ++axis)
    if (shape[axis] != type.shape[axis])
      is_live = b.binary(Opcode::bit_and, b.among_first(shape, axis, type.shape[axis]), is_live);
  return {shape, is_live};
}

/// Has the combiner take one more value from each side, which says whether that side counts.
void skip_dead_sides(Function& function, Op& op) {
  Builder b(function, op.body(), op.at);
  Values& arguments = b.block.arguments;
  const int count = count_of(op.results);
  Value *first = function.add_argument(b.block, {bool_}),
        *second = function.add_argument(b.block, {bool_});
  for (int i = 0; i < count; ++i)
    b.block.yields[i] =
        b.select(second, b.select(first, b.block.yields[i], arguments[count + i]), arguments[i]);
  b.block.yields.push_back(b.binary(Opcode::bit_or, first, second));
  std::rotate(arguments.begin() + count, arguments.end() - 2, arguments.end() - 1);
  function.add_result(op, op.result()->type.with(bool_));
}

void mask_combination(Rewriter& b, Op& op, uint32_t bits) {
  if (!(bits & ~op.operands[0]->type.whole_bits())) return;
  const auto [shape, is_live] = padded_along(b, op.operands[0]->type, bits);
  ir::ValueMap map;
  for (Value* x : op.operands) map[x] = b.reshape(x, shape);
  // A dead element then ties for an extreme only where the first element does too.
  const std::optional<Combiner> simple =
      op.annotations.has<FindsPosition>()
          ? Combiner{op.body().ops[0]->opcode, op.body().ops[0]->mode()}
          : Combiner::of(op);
  if (simple) {
    const DType dtype = op.result()->type.dtype;
    Value*& x = map[op.operands[0]];
    x = b.select(is_live, x, b.constant(dtype, simple->identity(dtype)));
  }
  Op& masked = b.clone(op, map);
  if (!simple) {
    masked.operands.push_back(is_live);
    skip_dead_sides(b.function, masked);
  }
  Values results;
  for (Value* result : masked.results)
    if (op.opcode == Opcode::scan) result->type.shape = shape;
  for (auto [old, result] : llvm::zip(op.results, masked.results))
    results.push_back(b.reshape(result, old->type.shape));
  b.replace(op, results);
}

/// A product leaves out whole steps along K. In the last step, zero must meet zero.
void mask_depth(Builder& b, Op& op) {
  const int last = op.result()->type.rank() - 1;
  const int64_t depth = op.operands[0]->type.shape[last],
                step = product_step(op.operands[0]->type.dtype),
                whole = std::min(round_up(depth, step), padded(depth));
  for (int i = 0; i < 2 && whole != depth; ++i) {
    Value* x = b.with_extent(op.operands[i], last - i, whole);
    op.operands[i] =
        b.select(b.among_first(x->type.shape, last - i, depth), x, b.constant(x->type.dtype, 0));
  }
}

} // namespace

void mask_dead(Function& function) {
  ir::rewrite(function, [](Rewriter& b, Op& op) {
    if (op.opcode == Opcode::mma) return mask_depth(b, op);
    if (op.opcode == Opcode::reduce) return mask_combination(b, op, op.get<ir::IndexBits>().mask);
    // Forward, the dead come last.
    if (op.opcode == Opcode::scan && op.get<ir::ScanAxis>().reverse)
      return mask_combination(b, op, op.result()->type.axis_mask(op.get<ir::ScanAxis>().axis));
    if (op.opcode == Opcode::take)
      op.operands[1] =
          b.with_number(Opcode::bit_and, op.operands[1], op.operands[0]->type.size() - 1);
    if (op.opcode == Opcode::assert_true && op.operands[0]->type.has_dead()) {
      const auto [shape, is_live] = padded_along(b, op.operands[0]->type, ~0U);
      op.operands[0] = b.select(is_live, b.reshape(op.operands[0], shape), b.constant(bool_, 1));
    }
  });
  simplify(function);
}

} // namespace tilejit::codegen
