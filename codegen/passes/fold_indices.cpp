// `gather(x, {start + arange(n)})` is a tile load in disguise, and so is every load of a packed
// block. An index is taken apart into a sum of weighted index bits, which joins the window, and a
// rest, which is often a scalar.
#include "analysis/integers.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

struct Affine {
  Value* rest;
  Dims weights;

  bool is_plain() const {
    return llvm::all_of(weights, [](int64_t weight) { return weight == 0; });
  }
};

constexpr int64_t max_span = IntegerFacts::max_divisor;

Affine take_apart(Builder& b, Value* value, int bits, int depth = 10) {
  Affine whole{value, Dims(bits, 0)};
  const Op* op = value->def;
  if (!op || value->type.is_scalar() || depth == 0) return whole;
  const auto operand = [&](int i) { return take_apart(b, op->operands[i], bits, depth - 1); };
  Affine found = whole;

  if (op->opcode == Opcode::iota) {
    found = {b.integer(value->type.dtype, 0), op->get<ir::Weights>().of_bit};
  } else if (op->opcode == Opcode::add || op->opcode == Opcode::sub) {
    const Affine x = operand(0), y = operand(1);
    found.rest = b.binary(op->opcode, x.rest, y.rest);
    for (int i = 0; i < bits; ++i)
      found.weights[i] = x.weights[i] + (op->opcode == Opcode::add ? y.weights[i] : -y.weights[i]);
  } else if (op->opcode == Opcode::mul && op->operands[1]->constant().value_or(~0ULL) <= max_span) {
    found = operand(0);
    found.rest = b.binary(Opcode::mul, found.rest, op->operands[1]);
    for (int64_t& weight : found.weights)
      weight *= static_cast<int64_t>(op->operands[1]->def->get<ir::Literal>().bits);
  } else if (op->kind() == OpKind::rearrange) {
    const Affine x = take_apart(b, op->operands[0], op->operands[0]->type.bits(), depth - 1);
    found.rest =
        x.rest->type.is_scalar() ? x.rest : b.value(op->opcode, value->type, x.rest, op->attribute);
    for (auto [weight, source] : llvm::zip(found.weights, ir::source_bits(*op)))
      weight = source < 0 ? 0 : x.weights[source];
  }
  const bool in_range =
      llvm::all_of(found.weights, [](int64_t weight) { return weight >= 0 && weight <= max_span; });
  return in_range && !found.is_plain() ? found : whole;
}

/// A bit can move along only one axis, and a window's offsets must fit in an int.
bool extend(ir::Window& window, int axis, ArrayRef<int64_t> weights) {
  ir::Window extended = window;
  for (auto [move, weight] : llvm::zip(extended.moves, weights)) {
    if (weight == 0) continue;
    if (move.distance || weight * window.steps[axis] > max_span) return false;
    move = {axis, weight * window.steps[axis]};
  }
  if (extended.span(axis) > max_span) return false;
  window = extended;
  return true;
}

/// A tile that a loop does not change, plus a scalar.
struct Slid {
  Value *tile, *by;
};

std::optional<Slid> as_slid(Builder& b, Value* index, const Block& loop, int depth = 6) {
  if (!loop.contains(index->block())) return Slid{index, b.integer(i32, 0)};
  const Op* op = index->def;
  if (!op || depth == 0) return std::nullopt;
  const bool adds = op->opcode == Opcode::add, moves = op->kind() == OpKind::rearrange;
  const int side = adds && op->operands[0]->type.is_scalar();
  if (!moves && !((adds || op->opcode == Opcode::sub) && op->operands[!side]->type.is_scalar()))
    return std::nullopt;
  if (op->operands[side]->type.is_scalar()) return std::nullopt;
  std::optional<Slid> found = as_slid(b, op->operands[side], loop, depth - 1);
  if (found && moves) found->tile = b.value(op->opcode, index->type, found->tile, op->attribute);
  if (found && !moves) found->by = b.binary(op->opcode, found->by, op->operands[!side]);
  return found;
}

} // namespace

void fold_indices(Function& function) {
  ir::rewrite(function, [](Rewriter& b, Op& op) {
    if (!MemoryOp::matches(op)) return;
    const MemoryOp access(op);
    ir::Window window = access.window();
    for (int axis = 0; axis < access.view().rank(); ++axis) {
      Value*& index = op.operands[1 + axis];
      const Affine parts = take_apart(b, index, access.tile().bits());
      if (extend(window, axis, parts.weights)) index = parts.rest;
      // With the scalar added last, what the tile adds to each address is worked out once.
      if (const Op* loop = op.enclosing_loop();
          loop && index->type.is_distributed() && index->type.dtype == i32)
        if (const std::optional<Slid> slid = as_slid(b, index, loop->body()))
          index = b.binary(Opcode::add, slid->tile, slid->by);
    }
    if (window != access.window())
      op.operands[0] = b.partition(access.view().value(), access.tile().shape, window);
  });
  simplify(function);
}

} // namespace tilejit::codegen
