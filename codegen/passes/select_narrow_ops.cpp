// The language computes narrow floats in f32, and converts one element at a time. That is most of
// the work in unpacking quantised weights. Each rewrite here gives the same bits in fewer
// instructions.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

Value* number(Builder& b, DType dtype, double value) {
  return b.constant(dtype, ir::from_double(value, dtype));
}

/// `make` applied beneath any reshapes, transposes and broadcasts of `x`. Null if that gives null.
Value* beneath_rearranges(Builder& b, Value* x, function_ref<Value*(Value*)> make) {
  const Op* op = x->def;
  if (!op || op->kind() != OpKind::rearrange) return make(x);
  Value* inner = beneath_rearranges(b, op->operands[0], make);
  return inner ? b.value(op->opcode, x->type.with(inner->type.dtype), inner, op->attribute)
               : nullptr;
}

/// The value of type `half` that an f32 holds exactly, or null.
Value* narrowed(Builder& b, Value* wide, DType half) {
  return beneath_rearranges(b, wide, [&](Value* x) -> Value* {
    if (const std::optional<ir::Bits> bits = x->constant()) {
      const ir::Bits narrow = ir::convert(*bits, f32, half);
      return ir::convert(narrow, half, f32) == *bits ? b.constant(half, narrow) : nullptr;
    }
    const Op* cast = x->defined_by(Opcode::cast);
    return cast && cast->operands[0]->type.dtype == half ? cast->operands[0] : nullptr;
  });
}

/// f32 has over twice the bits of a half, so rounding to it first changes nothing.
Value* half_arithmetic(Builder& b, const Op& op, const Type& type) {
  const DType half = type.dtype;
  if ((op.opcode != Opcode::add && op.opcode != Opcode::sub && op.opcode != Opcode::mul) ||
      op.result()->type.dtype != f32 || op.mode() != ir::MathMode{})
    return nullptr;
  Value *x = narrowed(b, op.operands[0], half),
        *y = x ? narrowed(b, op.operands[1], half) : nullptr;
  if (!y) return nullptr;
  if (op.opcode == Opcode::mul)
    return b.value(Opcode::half_fma, type, {x, y, number(b, half, -0.0)});
  return b.value(Opcode::half_fma, type,
                 {y, number(b, half, op.opcode == Opcode::add ? 1 : -1), x});
}

/// From 2^p to twice that, a float with a mantissa of p bits counts in ones. So a small integer is
/// put in the mantissa, and the excess taken away.
Value* small_integer_to_half(Builder& b, Value* x, const Type& type) {
  const int64_t first = type.dtype == f16 ? 1024 : 128;
  if (x->defined_by(Opcode::cast) && x->type.dtype == f32) x = x->def->operands[0];
  const std::optional<Bounds> bounds = bounds_of(x);
  if (!bounds || bounds->greatest - bounds->least >= first || std::abs(bounds->least) > first)
    return nullptr;

  // A field that a mask has cut from a word takes the same instruction as the exponent.
  int64_t mask = first - 1;
  Value* shifted = x;
  while (shifted->def &&
         (shifted->def->opcode == Opcode::add || shifted->def->opcode == Opcode::sub) &&
         shifted->def->operands[1]->constant())
    shifted = shifted->def->operands[0];
  const std::optional<Bounds> field = bounds_of(shifted);
  Value* word = beneath_rearranges(b, shifted, [&](Value* masked) -> Value* {
    const Op* op = masked->defined_by(Opcode::bit_and);
    if (!op || !op->operands[1]->constant() || !field ||
        field->greatest - field->least != bounds->greatest - bounds->least)
      return nullptr;
    mask = field->greatest;
    return op->operands[0];
  });
  if (!word) word = b.with_number(Opcode::sub, b.cast(x, i32), bounds->least);
  Value* excess = b.value(Opcode::half_from_bits, type, {b.cast(word, i32), b.integer(i32, mask)});
  return b.value(Opcode::half_fma, type,
                 {excess, number(b, type.dtype, 1),
                  number(b, type.dtype, static_cast<double>(bounds->least - first))});
}

/// The same trick in f32, for the integers whose own conversion is slow.
Value* short_integer_to_f32(Builder& b, Value* x) {
  constexpr double middle = 0x1.8p23;
  Value* bits = b.with_number(Opcode::add, b.cast(x, i32),
                              static_cast<int64_t>(ir::from_double(middle, f32)));
  return b.binary(Opcode::sub, b.value(Opcode::bitcast, x->type.with(f32), bits),
                  number(b, f32, middle));
}

Value* cheaper_cast(Builder& b, Value* x, const Type& type, const Target& target) {
  const DType from = x->type.dtype;
  if (!ir::is_float(type.dtype) || type.size() == 1) return nullptr;
  if ((from == f8e4m3 || from == f8e5m2) && target.has_fp8_conversions())
    return b.cast(b.value(Opcode::half_from_fp8, type.with(f16), x), type.dtype);
  if (target.has_pair_arithmetic(type.dtype)) {
    if (Value* converted = small_integer_to_half(b, x, type)) return converted;
    if (Value* computed = x->def ? half_arithmetic(b, *x->def, type) : nullptr) return computed;
  }
  if (ir::is_integer(from) && size_of(from) <= 2)
    return b.cast(short_integer_to_f32(b, x), type.dtype);
  return nullptr;
}

} // namespace

void select_narrow_ops(Function& function, const Target& target) {
  // Every fp8 number is an f16 number, so older tensor cores serve too.
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (op.opcode != Opcode::mma) return;
    const DType dtype = op.operands[0]->type.dtype;
    if (size_of(dtype) == 1 && !target.has_tensor_cores(dtype))
      for (const int i : {0, 1}) op.operands[i] = b.cast(op.operands[i], f16);
  });
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (op.opcode != Opcode::cast) return;
    if (Value* cheaper = cheaper_cast(b, op.operands[0], op.result()->type, target))
      b.replace(op, cheaper);
  });
  simplify(function);
}

} // namespace tilejit::codegen
