#include "ir/evaluate.h"

#include <cfenv>
#include <cmath>

namespace tilejit::ir {
namespace {

using enum Opcode;

template <class T> T divide(Opcode opcode, T a, T b) {
  // The most negative number over -1 wraps, where the host would trap.
  const bool negates = std::is_signed_v<T> && b == T(-1);
  const T quotient = negates ? T(0 - Bits(a)) : a / b, remainder = negates ? 0 : a % b;
  const bool negative = remainder != 0 && (remainder > 0) != (b > 0);
  switch (opcode) {
  case div: return quotient;
  case rem: return remainder;
  case floordiv: return quotient - negative;
  case mod: return negative ? remainder + b : remainder;
  default: return quotient + (remainder != 0 && !negative);
  }
}

template <class T> Bits on_integers(Opcode opcode, Bits a, Bits b, Bits width, Location at) {
  const T x = static_cast<T>(a), y = static_cast<T>(b);
  const bool negative = std::cmp_less(x, 0);
  switch (opcode) {
  case add: return a + b;
  case sub: return a - b;
  case mul: return a * b;
  case neg: return 0 - a;
  case abs: return negative ? 0 - a : a;
  case min: return std::min(x, y);
  case max: return std::max(x, y);
  case bit_and: return a & b;
  case bit_or: return a | b;
  case bit_xor: return a ^ b;
  case shl: return b < width ? a << b : 0;
  case shr: return b < width ? Bits(x >> b) : 0 - Bits(negative);
  case popcount: return std::popcount(a << (64 - width));
  case eq: return x == y;
  case ne: return x != y;
  case lt: return x < y;
  case le: return x <= y;
  default:
    if (y == 0) fail(at, "integer division by zero");
    return divide(opcode, x, y);
  }
}

template <class T> T extreme(bool largest, T a, T b, bool propagate_nan) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == propagate_nan ? a : b;
  if (a == b) return std::signbit(a) == largest ? b : a;
  return (a > b) == largest ? a : b;
}

// Out of line, so that the arithmetic cannot move across a change of rounding mode.
template <class T> [[gnu::noinline]] T on_floats(Opcode opcode, T a, T b, T c, MathMode mode) {
  // Functions that IEEE 754 leaves inexact are computed in double, to be the better reference.
  const double x = a, y = b;
  switch (opcode) {
  case add: return a + b;
  case sub: return a - b;
  case mul: return a * b;
  case div: return a / b;
  case rem: return std::fmod(a, b);
  case min: return extreme(false, a, b, mode.propagate_nan);
  case max: return extreme(true, a, b, mode.propagate_nan);
  case neg: return -a;
  case abs: return std::abs(a);
  case fma: return std::fma(a, b, c);
  case sqrt: return std::sqrt(a);
  case floor: return std::floor(a);
  case ceil: return std::ceil(a);
  case rint: return std::nearbyint(a);
  case rsqrt: return T(1 / std::sqrt(x));
  case exp: return T(std::exp(x));
  case exp2: return T(std::exp2(x));
  case log: return T(std::log(x));
  case log2: return T(std::log2(x));
  case sin: return T(std::sin(x));
  case cos: return T(std::cos(x));
  case tan: return T(std::tan(x));
  case sinh: return T(std::sinh(x));
  case cosh: return T(std::cosh(x));
  case tanh: return T(std::tanh(x));
  case erf: return T(std::erf(x));
  case asin: return T(std::asin(x));
  case acos: return T(std::acos(x));
  case atan: return T(std::atan(x));
  case log1p: return T(std::log1p(x));
  case expm1: return T(std::expm1(x));
  case pow: return T(std::pow(x, y));
  case atan2: return T(std::atan2(x, y));
  default: internal_error("not an operation on floats");
  }
}

template <class T> Bits on_floats(Opcode opcode, DType dtype, ArrayRef<Bits> bits, MathMode mode) {
  const auto flush = [&](T x) {
    return mode.flush_to_zero && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T(0), x) : x;
  };
  T x[3] = {};
  for (int i = 0; i < count_of(bits); ++i) x[i] = flush(T(to_double(bits[i], dtype)));
  switch (opcode) {
  case eq: return x[0] == x[1];
  case ne: return x[0] != x[1];
  case lt: return x[0] < x[1];
  case le: return x[0] <= x[1];
  default: break;
  }
  static constexpr int directions[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const bool directed = mode.rounding != Rounding::nearest;
  if (directed) std::fesetround(directions[static_cast<int>(mode.rounding)]);
  const volatile T result = on_floats(opcode, x[0], x[1], x[2], mode);
  if (directed) std::fesetround(FE_TONEAREST);
  return from_double(flush(result), dtype);
}

Bits call_on_host(const detail::ForeignFunction& function, ArrayRef<Bits> operands) {
  SmallVector<detail::Literal> arguments(operands.size());
  for (auto [argument, bits, dtype] : llvm::zip(arguments, operands, function.parameters))
    argument.bits = is_float(dtype) ? convert(bits, dtype, f64) : bits;
  const detail::Literal result = function.on_host(arguments.data());
  return convert(result.bits, result.dtype, function.result);
}

} // namespace

Bits evaluate(Opcode opcode, DType dtype, ArrayRef<Bits> operands, MathMode mode, Location at) {
  if (dtype == f32) return on_floats<float>(opcode, dtype, operands, mode);
  if (dtype == f64) return on_floats<double>(opcode, dtype, operands, mode);
  const auto function = is_signed(dtype) ? on_integers<int64_t> : on_integers<uint64_t>;
  return wrap(function(opcode, operands.front(), operands.back(), 8L * size_of(dtype), at), dtype);
}

Bits evaluate(const Op& op, ArrayRef<Bits> operands) {
  const DType from = op.operands[0]->type.dtype, to = op.result()->type.dtype;
  switch (op.opcode) {
  case cast: return convert(operands[0], from, to);
  case bitcast: return wrap(operands[0], to);
  case select: return operands[0] ? operands[1] : operands[2];
  case call: return call_on_host(*op.get<ForeignFunction>(), operands);
  case assume_div_by:
    if (!is_multiple(operands[0], from, op.get<Divisor>().value))
      fail(op.at, "assume_div_by is false: {} is not a multiple of {}",
           number_text(operands[0], from), op.get<Divisor>().value);
    return operands[0];
  default: return evaluate(op.opcode, from, operands, op.mode(), op.at);
  }
}

} // namespace tilejit::ir
