#include "tilejit/elementwise.h"

#include "operands.h"

#include <cmath>

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// A host number beside a narrow float, in f32. It is not rounded to `dtype` on the way.
Value* beside_narrow_float(Opcode opcode, detail::Literal literal, DType dtype, Location at) {
  const auto is_any = [&](ArrayRef<Opcode> list) { return llvm::is_contained(list, opcode); };
  if (is_any({Opcode::add, Opcode::sub, Opcode::min, Opcode::max}))
    check_not_lost(literal, dtype, at);
  if (is_any({Opcode::eq, Opcode::ne, Opcode::lt, Opcode::le})) {
    // But a tile that was given 0.1 must equal 0.1, so within its range a comparison does round.
    const auto held = [&](double x) { return ir::to_double(ir::from_double(x, dtype), dtype); };
    const double given = ir::to_double(literal.bits, literal.dtype);
    if (held(given) != 0 && std::abs(given) <= held(1e300)) literal = held(given);
  }
  return builder(at).constant(f32, literal_bits(literal, f32, at));
}

/// Promotes to at least `floor`, broadcasts, and computes narrow floats in f32.
Tile apply(Opcode opcode, ArrayRef<const Operand*> operands, DType floor, ir::MathMode mode = {}) {
  ir::Builder b = builder(*operands[0]);
  const DType dtype = common_type(operands, floor);
  Values values;
  for (const Operand* operand : operands) {
    const auto& literal = detail::Access::literal(*operand);
    values.push_back(!ir::is_narrow_float(dtype) ? widened(*operand, dtype, "the result")
                     : literal ? beside_narrow_float(opcode, *literal, dtype, location(*operand))
                               : b.cast(value_of(*operand), f32));
  }
  broadcast_together(b, values);
  Value* result = b.elementwise(opcode, values, mode);
  return tile(result->type.dtype == bool_ ? result : b.cast(result, dtype));
}

Tile arithmetic(Opcode opcode, const Operand& a, const Operand& b) {
  return apply(opcode, {&a, &b}, i32);
}

Tile on_bits(Opcode opcode, const Operand& a, const Operand& b, DType floor = bool_) {
  if (const DType dtype = common_type({&a, &b}); ir::is_float(dtype))
    fail(location(a), "bit operations take integers, not {}; see bitcast", dtype);
  return apply(opcode, {&a, &b}, floor);
}

ir::MathMode checked_mode(Opcode opcode, DType dtype, MathOptions options, Location at) {
  const bool exact = llvm::is_contained(ArrayRef<Opcode>({Opcode::add, Opcode::sub, Opcode::mul,
                                                          Opcode::div, Opcode::fma, Opcode::sqrt}),
                                        opcode);
  const bool directed = options.rounding != Rounding::nearest;
  const char* name = ir::name_of(opcode);
  if (directed && (!exact || options.approx))
    fail(at, "{}{} has no directed rounding", options.approx ? "approximate " : "", name);
  if (directed && dtype != f32 && dtype != f64)
    fail(at, "directed rounding needs f32 or f64, not {}", dtype);
  if (options.approx && exact && opcode != Opcode::div && opcode != Opcode::sqrt)
    fail(at, "{} has no approximate form", name);
  if ((options.approx || options.flush_to_zero) && arithmetic_type(dtype) != f32)
    fail(at, "approx and flush_to_zero apply to arithmetic in f32, not in {}", dtype);
  return {options.rounding, options.approx, options.flush_to_zero};
}

Tile math(Opcode opcode, ArrayRef<const Operand*> operands, MathOptions options = {},
          DType floor = f32) {
  return apply(opcode, operands, floor,
               checked_mode(opcode, common_type(operands, floor), options, location(*operands[0])));
}

Tile rounded(Opcode opcode, const Operand& x) {
  return ir::is_float(common_type(&x)) ? math(opcode, &x) : tile(value_of(x));
}

/// For an operation of several steps, which rounds only its result to `dtype`.
Operand unrounded(const Operand& x, DType dtype) {
  return detail::Access::literal(x) ? x : Operand(astype(x, arithmetic_type(dtype)), location(x));
}

Tile rounded_quotient(Opcode on_integers, Opcode round, const Operand& a, const Operand& b) {
  const DType dtype = common_type({&a, &b});
  if (!ir::is_float(dtype)) return arithmetic(on_integers, a, b);
  return astype(rounded(round, {unrounded(a, dtype) / unrounded(b, dtype), location(a)}), dtype);
}

Tile& update(Tile& a, Tile (*operation)(const Operand&, const Operand&), const Operand& b) {
  return a = operation({a, location(b)}, b);
}

} // namespace

Tile where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  ir::Builder b = builder(condition);
  const DType dtype = common_type({&if_true, &if_false});
  Values values = {mask_value(condition), widened(if_true, dtype, ""),
                   widened(if_false, dtype, "")};
  broadcast_together(b, values);
  return tile(b.select(values[0], values[1], values[2]));
}

Tile operator+(const Operand& a, const Operand& b) { return arithmetic(Opcode::add, a, b); }
Tile operator-(const Operand& a, const Operand& b) { return arithmetic(Opcode::sub, a, b); }
Tile operator*(const Operand& a, const Operand& b) { return arithmetic(Opcode::mul, a, b); }
Tile operator/(const Operand& a, const Operand& b) { return arithmetic(Opcode::div, a, b); }
Tile operator%(const Operand& a, const Operand& b) { return arithmetic(Opcode::rem, a, b); }
Tile operator&(const Operand& a, const Operand& b) { return on_bits(Opcode::bit_and, a, b); }
Tile operator|(const Operand& a, const Operand& b) { return on_bits(Opcode::bit_or, a, b); }
Tile operator^(const Operand& a, const Operand& b) { return on_bits(Opcode::bit_xor, a, b); }
Tile operator<<(const Operand& a, const Operand& b) { return on_bits(Opcode::shl, a, b, i32); }
Tile operator>>(const Operand& a, const Operand& b) { return on_bits(Opcode::shr, a, b, i32); }
Tile operator==(const Operand& a, const Operand& b) { return arithmetic(Opcode::eq, a, b); }
Tile operator!=(const Operand& a, const Operand& b) { return arithmetic(Opcode::ne, a, b); }
Tile operator<(const Operand& a, const Operand& b) { return arithmetic(Opcode::lt, a, b); }
Tile operator<=(const Operand& a, const Operand& b) { return arithmetic(Opcode::le, a, b); }
Tile operator>(const Operand& a, const Operand& b) { return arithmetic(Opcode::lt, b, a); }
Tile operator>=(const Operand& a, const Operand& b) { return arithmetic(Opcode::le, b, a); }
Tile operator-(const Operand& x) { return apply(Opcode::neg, &x, i32); }

Tile operator&&(const Operand& a, const Operand& b) {
  return Operand(tile(mask_value(a)), location(a)) & Operand(tile(mask_value(b)), location(b));
}

Tile operator||(const Operand& a, const Operand& b) {
  return Operand(tile(mask_value(a)), location(a)) | Operand(tile(mask_value(b)), location(b));
}

Tile operator!(const Operand& x) { return ~Operand(tile(mask_value(x)), location(x)); }

Tile operator&&(const Tile& a, const Operand& b) { return Operand(a, location(b)) && b; }
Tile operator||(const Tile& a, const Operand& b) { return Operand(a, location(b)) || b; }
Tile operator!(const Tile& x) { return !Operand(x, detail::location_of(x)); }

Tile operator~(const Operand& x) {
  const DType dtype = common_type(&x);
  return x ^ Operand(tile(builder(x).constant(dtype, ir::wrap(~ir::Bits{0}, dtype))), location(x));
}

Tile& operator+=(Tile& a, const Operand& b) { return update(a, operator+, b); }
Tile& operator-=(Tile& a, const Operand& b) { return update(a, operator-, b); }
Tile& operator*=(Tile& a, const Operand& b) { return update(a, operator*, b); }
Tile& operator/=(Tile& a, const Operand& b) { return update(a, operator/, b); }
Tile& operator%=(Tile& a, const Operand& b) { return update(a, operator%, b); }
Tile& operator&=(Tile& a, const Operand& b) { return update(a, operator&, b); }
Tile& operator|=(Tile& a, const Operand& b) { return update(a, operator|, b); }
Tile& operator^=(Tile& a, const Operand& b) { return update(a, operator^, b); }
Tile& operator<<=(Tile& a, const Operand& b) { return update(a, operator<<, b); }
Tile& operator>>=(Tile& a, const Operand& b) { return update(a, operator>>, b); }

Tile floordiv(const Operand& a, const Operand& b) {
  return rounded_quotient(Opcode::floordiv, Opcode::floor, a, b);
}

Tile cdiv(const Operand& a, const Operand& b) {
  return rounded_quotient(Opcode::cdiv, Opcode::ceil, a, b);
}

Tile mod(const Operand& a, const Operand& b) {
  const DType dtype = common_type({&a, &b});
  if (!ir::is_float(dtype)) return arithmetic(Opcode::mod, a, b);
  const Operand divisor = unrounded(b, dtype);
  const Tile remainder = unrounded(a, dtype) % divisor;
  return astype(
      where(remainder != 0 && (remainder < 0) != (divisor < 0), remainder + divisor, remainder),
      dtype);
}

Tile minimum(const Operand& a, const Operand& b, NanOptions options) {
  return apply(Opcode::min, {&a, &b}, bool_, {.propagate_nan = options.propagate_nan});
}

Tile maximum(const Operand& a, const Operand& b, NanOptions options) {
  return apply(Opcode::max, {&a, &b}, bool_, {.propagate_nan = options.propagate_nan});
}

Tile add(const Operand& a, const Operand& b, MathOptions options) {
  return math(Opcode::add, {&a, &b}, options, i32);
}

Tile sub(const Operand& a, const Operand& b, MathOptions options) {
  return math(Opcode::sub, {&a, &b}, options, i32);
}

Tile mul(const Operand& a, const Operand& b, MathOptions options) {
  return math(Opcode::mul, {&a, &b}, options, i32);
}

Tile div(const Operand& a, const Operand& b, MathOptions options) {
  return math(Opcode::div, {&a, &b}, options, i32);
}

Tile fma(const Operand& a, const Operand& b, const Operand& c, MathOptions options) {
  return math(Opcode::fma, {&a, &b, &c}, options);
}

Tile sqrt(const Operand& x, MathOptions options) { return math(Opcode::sqrt, &x, options); }
Tile rsqrt(const Operand& x, MathOptions options) { return math(Opcode::rsqrt, &x, options); }
Tile exp(const Operand& x, MathOptions options) { return math(Opcode::exp, &x, options); }
Tile exp2(const Operand& x, MathOptions options) { return math(Opcode::exp2, &x, options); }
Tile log(const Operand& x, MathOptions options) { return math(Opcode::log, &x, options); }
Tile log2(const Operand& x, MathOptions options) { return math(Opcode::log2, &x, options); }
Tile sin(const Operand& x, MathOptions options) { return math(Opcode::sin, &x, options); }
Tile cos(const Operand& x, MathOptions options) { return math(Opcode::cos, &x, options); }
Tile tanh(const Operand& x, MathOptions options) { return math(Opcode::tanh, &x, options); }
Tile tan(const Operand& x) { return math(Opcode::tan, &x); }
Tile sinh(const Operand& x) { return math(Opcode::sinh, &x); }
Tile cosh(const Operand& x) { return math(Opcode::cosh, &x); }
Tile erf(const Operand& x) { return math(Opcode::erf, &x); }
Tile asin(const Operand& x) { return math(Opcode::asin, &x); }
Tile acos(const Operand& x) { return math(Opcode::acos, &x); }
Tile atan(const Operand& x) { return math(Opcode::atan, &x); }
Tile log1p(const Operand& x) { return math(Opcode::log1p, &x); }
Tile expm1(const Operand& x) { return math(Opcode::expm1, &x); }
Tile atan2(const Operand& y, const Operand& x) { return math(Opcode::atan2, {&y, &x}); }
Tile abs(const Operand& x) { return apply(Opcode::abs, &x, i32); }
Tile floor(const Operand& x) { return rounded(Opcode::floor, x); }
Tile ceil(const Operand& x) { return rounded(Opcode::ceil, x); }
Tile round(const Operand& x) { return rounded(Opcode::rint, x); }
Tile isnan(const Operand& x) { return arithmetic(Opcode::ne, x, x); }

Tile pow(const Operand& base, const Operand& exponent) {
  return math(Opcode::pow, {&base, &exponent});
}

Tile assume_div_by(const Operand& x, int64_t divisor) {
  ir::Builder b = builder(x);
  Value* value = value_of(x);
  if (!ir::is_integer(value->type.dtype))
    fail(b.at, "assume_div_by takes integers, not {}", value->type.dtype);
  if (divisor < 1) fail(b.at, "assume_div_by needs a positive divisor, not {}", divisor);
  return tile(b.value(Opcode::assume_div_by, value->type, value, ir::Divisor{divisor}));
}

Tile detail::call(const ForeignFunction& function, const std::vector<Operand>& arguments) {
  ir::Builder b = builder(arguments.front());
  Values values;
  for (auto [argument, dtype] : llvm::zip(arguments, function.parameters))
    values.push_back(widened(argument, dtype, "the function's parameter"));
  const ir::Dims shape = broadcast_together(b, values);
  return tile(b.value(Opcode::call, {function.result, shape}, values,
                      std::make_shared<const ForeignFunction>(function)));
}

} // namespace tilejit
