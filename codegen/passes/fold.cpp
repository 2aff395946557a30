// Tracing is literal; this takes out what it did not need to say. Floats are only ever folded when
// all operands are known, so that no result changes.
#include "ir/evaluate.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// The scalar that fills `value`, or `value` itself.
Value* unsplat(Value* value) {
  const Op* broadcast = value->defined_by(Opcode::broadcast);
  return broadcast && broadcast->operands[0]->type.is_scalar() ? broadcast->operands[0] : value;
}

bool is_commutative(Opcode opcode) {
  using enum Opcode;
  return llvm::is_contained(ArrayRef<Opcode>({add, mul, bit_and, bit_or, bit_xor, eq, ne}), opcode);
}

Value* evaluated(Builder& b, const Op& op) {
  // A foreign function and the inexact ones are left to the device, whose results are its own.
  if (!ir::is_primitive(op.opcode) || op.mode().approx || is_on_pairs(op)) return nullptr;
  SmallVector<ir::Bits, 3> operands;
  for (const Value* operand : op.operands) {
    const std::optional<ir::Bits> bits = operand->constant();
    if (!bits) return nullptr;
    operands.push_back(*bits);
  }
  try {
    return b.constant(op.result()->type.dtype, ir::evaluate(op, operands));
  } catch (const Error&) {
    return nullptr; // it is only a mistake if it runs
  }
}

Value* by_identity(Builder& b, const Op& op) {
  using enum Opcode;
  Value* x = op.operands[0];
  const DType dtype = op.result()->type.dtype;
  if (op.opcode == select) {
    if (op.operands[1] == op.operands[2]) return op.operands[1];
    return x->constant() ? op.operands[x->constant() == 1 ? 1 : 2] : nullptr;
  }
  if (op.opcode == cast && x->defined_by(iota) && x->type.dtype == i32 && dtype == i64)
    return b.value(iota, op.result()->type, {}, x->def->attribute);
  if (op.opcode == cast && x->defined_by(cast)) {
    Value* narrow = x->def->operands[0];
    if (narrow->type.dtype == i32 && x->type.dtype == i64 && dtype == i32) return narrow;
  }
  if (op.operands.size() != 2 || ir::is_float(x->type.dtype) || op.opcode == call) return nullptr;
  const std::optional<ir::Bits> y = op.operands[1]->constant();
  const auto is_any = [&](ArrayRef<Opcode> opcodes) {
    return llvm::is_contained(opcodes, op.opcode);
  };
  if (y == 0 && is_any({add, sub, bit_or, bit_xor, shl, shr})) return x;
  if (y == 0 && is_any({mul, bit_and})) return op.operands[1];
  if (y == 1 && is_any({mul, div, floordiv, cdiv})) return x;
  if (y == 1 && dtype == bool_ && op.opcode == bit_and) return x;
  return nullptr;
}

/// The constant that `op` adds to an integer, or takes from it.
std::optional<ir::Bits> offset_by(const Op* op) {
  if (!op || (op->opcode != Opcode::add && op->opcode != Opcode::sub) ||
      !ir::is_integer(op->result()->type.dtype) || op->operands[0]->type != op->result()->type)
    return std::nullopt;
  const std::optional<ir::Bits> number = op->operands[1]->constant();
  return number && op->opcode == Opcode::sub ? 0 - *number : number;
}

/// Two offsets may cancel, and leave an index that is aligned.
Value* by_one_offset(Builder& b, const Op& op) {
  const Op* inner = op.operands[0]->def;
  const std::optional<ir::Bits> second = offset_by(&op), first = offset_by(inner);
  if (!first || !second) return nullptr;
  const auto total = static_cast<int64_t>(*first + *second);
  return total ? b.with_number(Opcode::add, inner->operands[0], total) : inner->operands[0];
}

void fold_elementwise(Rewriter& b, Op& op) {
  for (Value*& operand : op.operands) operand = unsplat(operand);
  if (is_commutative(op.opcode) && op.operands[0]->constant())
    std::swap(op.operands[0], op.operands[1]);
  const Type type = op.result()->type;
  Value* simpler = evaluated(b, op);
  if (!simpler) simpler = by_identity(b, op);
  if (!simpler) simpler = by_one_offset(b, op);
  if (!simpler && type.is_distributed() &&
      llvm::all_of(op.operands, [](const Value* x) { return x->type.is_scalar(); }))
    simpler = b.value(op.opcode, {type.dtype}, op.operands, op.attribute);
  if (simpler) b.replace(op, type.shape.empty() ? simpler : b.broadcast(simpler, type.shape));
}

void fold_rearrange(Rewriter& b, Op& op) {
  const Type& type = op.result()->type;
  Value* x = op.operands[0];
  if (x->type == type && op.opcode != Opcode::permute) return b.replace(op, x);
  if (unsplat(x) != x) return b.replace(op, b.broadcast(unsplat(x), type.shape));
  if (op.opcode == Opcode::reshape && x->defined_by(Opcode::reshape))
    return b.replace(op, b.reshape(x->def->operands[0], type.shape));
}

void inline_constant_branch(Rewriter& b, Op& op) {
  const Block& taken = *op.regions[op.operands[0]->constant() == 1 ? 0 : 1];
  for (Op* inner : taken.ops) b.append(*inner);
  b.replace(op, taken.yields);
}

} // namespace

void fold(Function& function) {
  ir::rewrite(function, [](Rewriter& b, Op& op) {
    if (op.kind() == OpKind::elementwise) return fold_elementwise(b, op);
    if (op.kind() == OpKind::rearrange) return fold_rearrange(b, op);
    if (op.opcode == Opcode::if_else && op.operands[0]->constant())
      return inline_constant_branch(b, op);
    if (op.opcode == Opcode::iota &&
        llvm::all_of(op.get<ir::Weights>().of_bit, [](int64_t weight) { return weight == 0; }))
      return b.replace(op,
                       b.broadcast(b.integer(op.result()->type.dtype, 0), op.result()->type.shape));
    if (MemoryOp::matches(op))
      for (Value*& operand : op.operands) operand = unsplat(operand);
  });
}

void simplify(Function& function) {
  fold(function);
  hoist(function);
  cse(function);
  drop_dead(function);
}

} // namespace tilejit::codegen
