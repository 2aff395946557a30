// Elementwise operations. Operands broadcast as in NumPy, and a host number leaves the type alone.
#pragma once

#include "tilejit/tile.h"

#pragma GCC visibility push(default)
namespace tilejit {

enum class Rounding { nearest, zero, down, up };

struct CastOptions {
  std::optional<Rounding> rounding = {};
};

/// Floats round to nearest even; a float becomes an integer by truncating and saturating.
[[nodiscard]] Tile astype(const Operand& x, DType dtype);
[[nodiscard]] Tile astype(const Operand& x, DType dtype, CastOptions options);
/// The same bits as another type. If that has another size, the last axis shrinks or grows to suit.
[[nodiscard]] Tile bitcast(const Operand& x, DType dtype);

/// Formats that have no DType: 4-bit integers and floats, and 8-bit powers of two.
enum class Packed { i4, u4, e2m1, e8m0 };
/// The numbers packed in integers, lowest bits first. The last axis grows to hold them.
[[nodiscard]] Tile unpack(const Operand& words, Packed format, DType dtype);

[[nodiscard]] Tile where(const Operand& condition, const Operand& if_true, const Operand& if_false);

[[nodiscard]] Tile operator+(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator-(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator*(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator/(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator%(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator&(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator|(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator^(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator<<(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator>>(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator==(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator!=(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator<(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator<=(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator>(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator>=(const Operand& a, const Operand& b);
/// Both sides are always evaluated.
[[nodiscard]] Tile operator&&(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator||(const Operand& a, const Operand& b);
[[nodiscard]] Tile operator-(const Operand& x);
[[nodiscard]] Tile operator~(const Operand& x);
[[nodiscard]] Tile operator!(const Operand& x);

// Closer matches than the built-in operators, which Tile's `operator bool` brings into play.
[[nodiscard]] Tile operator&&(const Tile& a, const Operand& b);
[[nodiscard]] Tile operator||(const Tile& a, const Operand& b);
[[nodiscard]] Tile operator!(const Tile& x);
template <detail::Number T> [[nodiscard]] Tile operator&&(const Tile& a, T b) {
  return a && Operand(b, detail::location_of(a));
}
template <detail::Number T> [[nodiscard]] Tile operator||(const Tile& a, T b) {
  return a || Operand(b, detail::location_of(a));
}
template <detail::Number T> [[nodiscard]] Tile operator&&(T a, const Tile& b) { return b && a; }
template <detail::Number T> [[nodiscard]] Tile operator||(T a, const Tile& b) { return b || a; }

Tile& operator+=(Tile& a, const Operand& b);
Tile& operator-=(Tile& a, const Operand& b);
Tile& operator*=(Tile& a, const Operand& b);
Tile& operator/=(Tile& a, const Operand& b);
Tile& operator%=(Tile& a, const Operand& b);
Tile& operator&=(Tile& a, const Operand& b);
Tile& operator|=(Tile& a, const Operand& b);
Tile& operator^=(Tile& a, const Operand& b);
Tile& operator<<=(Tile& a, const Operand& b);
Tile& operator>>=(Tile& a, const Operand& b);

/// Division that rounds down, its remainder, and division that rounds up.
[[nodiscard]] Tile floordiv(const Operand& a, const Operand& b);
[[nodiscard]] Tile mod(const Operand& a, const Operand& b);
[[nodiscard]] Tile cdiv(const Operand& a, const Operand& b);

/// `cdiv` on the host, for grids.
template <class A, class B>
requires(std::is_integral_v<A>&& std::is_integral_v<B>) constexpr std::common_type_t<A, B> cdiv(
    A dividend, B divisor, Location at = Location::here()) {
  using T = std::common_type_t<A, B>;
  const T a = static_cast<T>(dividend), b = static_cast<T>(divisor);
  if (b == 0) throw Error("cdiv: division by zero", at);
  return static_cast<T>(a / b + (a % b != 0 && (a > 0) == (b > 0)));
}

struct NanOptions {
  /// By default a NaN is skipped in favour of any number.
  bool propagate_nan = false;
};

[[nodiscard]] Tile minimum(const Operand& a, const Operand& b, NanOptions options = {});
[[nodiscard]] Tile maximum(const Operand& a, const Operand& b, NanOptions options = {});
/// `minimum(maximum(x, lowest), highest)`.
[[nodiscard]] Tile clamp(const Operand& x, const Operand& lowest, const Operand& highest,
                         NanOptions options = {});

/// docs/language.md says which operation takes which option.
struct MathOptions {
  Rounding rounding = Rounding::nearest;
  bool approx = false;
  bool flush_to_zero = false;
};

[[nodiscard]] Tile add(const Operand& a, const Operand& b, MathOptions options = {});
[[nodiscard]] Tile sub(const Operand& a, const Operand& b, MathOptions options = {});
[[nodiscard]] Tile mul(const Operand& a, const Operand& b, MathOptions options = {});
[[nodiscard]] Tile div(const Operand& a, const Operand& b, MathOptions options = {});
/// a * b + c with one rounding. `a * b + c` itself always rounds twice.
[[nodiscard]] Tile fma(const Operand& a, const Operand& b, const Operand& c,
                       MathOptions options = {});
[[nodiscard]] Tile sqrt(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile rsqrt(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile exp(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile exp2(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile log(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile log2(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile sin(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile cos(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile tanh(const Operand& x, MathOptions options = {});
[[nodiscard]] Tile tan(const Operand& x);
[[nodiscard]] Tile sinh(const Operand& x);
[[nodiscard]] Tile cosh(const Operand& x);
[[nodiscard]] Tile erf(const Operand& x);
[[nodiscard]] Tile asin(const Operand& x);
[[nodiscard]] Tile acos(const Operand& x);
[[nodiscard]] Tile atan(const Operand& x);
[[nodiscard]] Tile log1p(const Operand& x);
[[nodiscard]] Tile expm1(const Operand& x);
[[nodiscard]] Tile pow(const Operand& base, const Operand& exponent);
[[nodiscard]] Tile atan2(const Operand& y, const Operand& x);
[[nodiscard]] Tile abs(const Operand& x);
[[nodiscard]] Tile floor(const Operand& x);
[[nodiscard]] Tile ceil(const Operand& x);
/// Ties go to the even integer.
[[nodiscard]] Tile round(const Operand& x);
[[nodiscard]] Tile isnan(const Operand& x);
[[nodiscard]] Tile isinf(const Operand& x);
[[nodiscard]] Tile copysign(const Operand& magnitude, const Operand& sign);

struct GeluOptions {
  /// The form that is written with tanh instead of erf.
  bool tanh = false;
};

[[nodiscard]] Tile sigmoid(const Operand& x);
[[nodiscard]] Tile silu(const Operand& x);
[[nodiscard]] Tile gelu(const Operand& x, GeluOptions options = {});

/// The number of bits that are set, as i32.
[[nodiscard]] Tile popcount(const Operand& x);
/// The high half of the product, with the bits of both taken as unsigned.
[[nodiscard]] Tile umulhi(const Operand& a, const Operand& b);

/// Promises that every element is a multiple of `divisor`, which can widen memory accesses.
[[nodiscard]] Tile assume_div_by(const Operand& x, std::int64_t divisor);

/// Philox4x32-10: the same seed and counter always give the same number.
[[nodiscard]] Tile random_bits(const Operand& seed, const Operand& counter);    ///< u32
[[nodiscard]] Tile random_uniform(const Operand& seed, const Operand& counter); ///< f32 in [0, 1)
[[nodiscard]] Tile random_normal(const Operand& seed,
                                 const Operand& counter); ///< f32, mean 0, variance 1

/// Four numbers for each counter, at the cost of one. The last axis grows fourfold.
[[nodiscard]] Tile random_bits4(const Operand& seed, const Operand& counter);
[[nodiscard]] Tile random_uniform4(const Operand& seed, const Operand& counter);
[[nodiscard]] Tile random_normal4(const Operand& seed, const Operand& counter);

} // namespace tilejit
#pragma GCC visibility pop
