#include "fast_math.h"

#include "ir/builder.h"

#include <cmath>
#include <numbers>

namespace tilejit::dsl {
namespace {

using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr ir::MathMode fastest = {.approx = true, .flush_to_zero = true};
constexpr double log2e = std::numbers::log2e_v<float>;

/// The op that made `value`, if it has this opcode and the user gave it no options.
Op* plain(const Value* value, Opcode opcode) {
  Op* op = value->defined_by(opcode);
  return op && op->mode() == ir::MathMode{} ? op : nullptr;
}

/// `value` before it was broadcast. Work is cheaper there.
Value* source_of(Value* value) {
  return value->defined_by(Opcode::broadcast) ? value->def->operands[0] : value;
}

bool is_shared(Value* operand, const Value* result) {
  return source_of(operand)->type.size() < result->type.size();
}

Value* spread(Builder& b, Value* source, const Value* like) {
  return source->type.is_scalar() ? source : b.broadcast(source, like->type.shape);
}

std::optional<double> number_of(Value* value) {
  const std::optional<ir::Bits> bits = source_of(value)->constant();
  return bits ? std::optional(ir::to_double(*bits, f32)) : std::nullopt;
}

Value* number(Builder& b, double x) { return b.constant(f32, ir::from_double(x, f32)); }

/// x * factor. The factor joins a constant that `x` was multiplied by or, if `freely`, any value
/// that many of its elements were.
Value* times(Builder& b, Value* x, double factor, bool freely) {
  if (const Op* negation = plain(x, Opcode::neg)) x = negation->operands[0], factor = -factor;
  const Op* product = plain(x, Opcode::mul);
  for (int side = 0; product && side < 2; ++side) {
    Value *other = product->operands[side], *scale = product->operands[1 - side];
    const std::optional<double> known = number_of(scale);
    if (known && std::isnormal(static_cast<float>(*known * factor)))
      return b.binary(Opcode::mul, other, number(b, *known * factor));
    if (!known && freely && is_shared(scale, x))
      return b.binary(Opcode::mul, other, spread(b, times(b, source_of(scale), factor, false), x));
  }
  return b.binary(Opcode::mul, x, number(b, factor));
}

/// x * log2(e). For x = a - top, as in a softmax, that is one fma.
Value* exponent_for_exp2(Builder& b, Value* x) {
  const Op* difference = plain(x, Opcode::sub);
  if (!difference || !is_shared(difference->operands[1], x)) return times(b, x, log2e, true);
  // The fma leaves the rounding error of top * log2(e), which for a mask of -1e30 would overflow.
  // From 2^24 on, a and top differ by whole numbers or not at all, and a factor of 1 does as well.
  Value* top = source_of(difference->operands[1]);
  Value* is_small = b.binary(Opcode::lt, b.elementwise(Opcode::abs, top), number(b, 0x1p24));
  Value* factor = b.select(is_small, number(b, log2e), number(b, 1));
  Value* offset = b.binary(Opcode::mul, b.elementwise(Opcode::neg, top), factor);
  return b.elementwise(Opcode::fma,
                       {difference->operands[0], spread(b, factor, x), spread(b, offset, x)});
}

Value* quotient(Builder& b, const Op& op) {
  Value *dividend = op.operands[0], *divisor = op.operands[1];
  if (const std::optional<double> known = number_of(divisor))
    return std::isnormal(static_cast<float>(1 / *known)) ? times(b, dividend, 1 / *known, false)
                                                         : nullptr;
  // The reciprocal of 1e38 is subnormal, so it may be flushed only if the quotient would be.
  const ir::MathMode mode = {.approx = true,
                             .flush_to_zero = std::abs(number_of(dividend).value_or(2)) <= 1};
  if (!is_shared(divisor, op.result())) return b.elementwise(Opcode::div, op.operands, mode);
  Value* inverse = b.elementwise(Opcode::div, {number(b, 1), source_of(divisor)}, mode);
  return b.binary(Opcode::mul, dividend, spread(b, inverse, op.result()));
}

/// Null if there is nothing faster.
Value* approximated(Builder& b, const Op& op) {
  Value* x = op.operands[0];
  switch (op.opcode) {
  case Opcode::exp: return b.elementwise(Opcode::exp2, exponent_for_exp2(b, x), fastest);
  case Opcode::exp2:
  case Opcode::log:
  case Opcode::log2:
  case Opcode::sqrt:
  case Opcode::rsqrt:
  case Opcode::tanh: return b.elementwise(op.opcode, x, fastest);
  case Opcode::div: return quotient(b, op);
  case Opcode::mul:
    for (int side = 0; side < 2; ++side)
      if (const std::optional<double> known = number_of(op.operands[1 - side]))
        return times(b, op.operands[side], *known, false);
    return nullptr;
  default: return nullptr;
  }
}

/// Only products with one use are fused: the others would be computed twice, and differently.
void fuse_products(ir::Function& function) {
  DenseMap<const Value*, int> uses;
  ir::walk(*function.body, [&](const Op& op) {
    for (const Value* operand : op.operands) ++uses[operand];
    for (const ir::Block* region : op.regions)
      for (const Value* yield : region->yields) ++uses[yield];
  });
  ir::rewrite(function, [&](ir::Rewriter& b, Op& op) {
    if ((op.opcode != Opcode::add && op.opcode != Opcode::sub) || op.mode() != ir::MathMode{} ||
        !ir::is_float(op.result()->type.dtype))
      return;
    for (int side = 0; side < 2; ++side) {
      const Op* product = plain(op.operands[side], Opcode::mul);
      if (!product || uses[product->result()] > 1 || product->result()->type != op.result()->type)
        continue;
      ir::Values terms = {product->operands[0], product->operands[1], op.operands[1 - side]};
      Value*& subtracted = terms[side == 0 ? 2 : 1];
      if (op.opcode == Opcode::sub) subtracted = b.elementwise(Opcode::neg, subtracted);
      return b.replace(op, b.elementwise(Opcode::fma, terms));
    }
  });
}

} // namespace

void apply_fast_math(ir::Function& function) {
  ir::rewrite(function, [](ir::Rewriter& b, Op& op) {
    if (op.kind() != ir::OpKind::elementwise || op.result()->type.dtype != f32 ||
        op.mode().rounding != Rounding::nearest || op.mode().flush_to_zero)
      return;
    if (Value* faster = approximated(b, op))
      b.replace(op, b.broadcast(faster, op.result()->type.shape));
  });
  fuse_products(function);
}

} // namespace tilejit::dsl
