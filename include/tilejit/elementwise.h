// Elementwise operations. Operands broadcast as in NumPy, and a host number takes the tile's type.
#pragma once

#include "tilejit/tile.h"

#pragma GCC visibility push(default)
namespace tilejit {

/// Floats round to nearest even; a float becomes an integer by truncating and saturating.
Tile astype(const Operand& x, DType dtype);
/// The same bits as another type of the same size.
Tile bitcast(const Operand& x, DType dtype);
Tile where(const Operand& condition, const Operand& if_true, const Operand& if_false);

Tile operator+(const Operand& a, const Operand& b);
Tile operator-(const Operand& a, const Operand& b);
Tile operator*(const Operand& a, const Operand& b);
Tile operator/(const Operand& a, const Operand& b);
Tile operator%(const Operand& a, const Operand& b);
Tile operator&(const Operand& a, const Operand& b);
Tile operator|(const Operand& a, const Operand& b);
Tile operator^(const Operand& a, const Operand& b);
Tile operator<<(const Operand& a, const Operand& b);
Tile operator>>(const Operand& a, const Operand& b);
Tile operator==(const Operand& a, const Operand& b);
Tile operator!=(const Operand& a, const Operand& b);
Tile operator<(const Operand& a, const Operand& b);
Tile operator<=(const Operand& a, const Operand& b);
Tile operator>(const Operand& a, const Operand& b);
Tile operator>=(const Operand& a, const Operand& b);
/// Both sides are always evaluated.
Tile operator&&(const Operand& a, const Operand& b);
Tile operator||(const Operand& a, const Operand& b);
Tile operator-(const Operand& x);
Tile operator~(const Operand& x);
Tile operator!(const Operand& x);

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
Tile floordiv(const Operand& a, const Operand& b);
Tile mod(const Operand& a, const Operand& b);
Tile cdiv(const Operand& a, const Operand& b);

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

Tile minimum(const Operand& a, const Operand& b, NanOptions options = {});
Tile maximum(const Operand& a, const Operand& b, NanOptions options = {});

enum class Rounding { nearest, zero, down, up };

/// docs/language.md says which operation takes which option.
struct MathOptions {
  Rounding rounding = Rounding::nearest;
  bool approx = false;
  bool flush_to_zero = false;
};

Tile add(const Operand& a, const Operand& b, MathOptions options = {});
Tile sub(const Operand& a, const Operand& b, MathOptions options = {});
Tile mul(const Operand& a, const Operand& b, MathOptions options = {});
Tile div(const Operand& a, const Operand& b, MathOptions options = {});
/// a * b + c with one rounding. `a * b + c` itself always rounds twice.
Tile fma(const Operand& a, const Operand& b, const Operand& c, MathOptions options = {});
Tile sqrt(const Operand& x, MathOptions options = {});
Tile rsqrt(const Operand& x, MathOptions options = {});
Tile exp(const Operand& x, MathOptions options = {});
Tile exp2(const Operand& x, MathOptions options = {});
Tile log(const Operand& x, MathOptions options = {});
Tile log2(const Operand& x, MathOptions options = {});
Tile sin(const Operand& x, MathOptions options = {});
Tile cos(const Operand& x, MathOptions options = {});
Tile tanh(const Operand& x, MathOptions options = {});
Tile tan(const Operand& x);
Tile sinh(const Operand& x);
Tile cosh(const Operand& x);
Tile erf(const Operand& x);
Tile pow(const Operand& base, const Operand& exponent);
Tile atan2(const Operand& y, const Operand& x);
Tile abs(const Operand& x);
Tile floor(const Operand& x);
Tile ceil(const Operand& x);
Tile isnan(const Operand& x);

/// Promises that every element is a multiple of `divisor`, which can widen memory accesses.
Tile assume_div_by(const Operand& x, std::int64_t divisor);

/// Philox4x32-10: the same seed and counter always give the same number.
Tile random_bits(const Operand& seed, const Operand& counter);    ///< u32
Tile random_uniform(const Operand& seed, const Operand& counter); ///< f32 in [0, 1)
Tile random_normal(const Operand& seed, const Operand& counter);  ///< f32, mean 0, variance 1

} // namespace tilejit
#pragma GCC visibility pop
