// Arithmetic and conversions, with the results that the interpreter gives.

template <class To, class From> DEV To bitcast(From x) { return __builtin_bit_cast(To, x); }

// Integer arithmetic wraps, which signed C++ arithmetic does not promise.
template <class T> DEV T add(T a, T b) { return T(u64(a) + u64(b)); }

template <class T> DEV T sub(T a, T b) { return T(u64(a) - u64(b)); }

template <class T> DEV T mul(T a, T b) { return T(u64(a) * u64(b)); }

template <class T> DEV T neg(T a) { return T(0 - u64(a)); }

template <class T> DEV bool is_negative(T a) { return T(-1) < T(1) && i64(a) < 0; }

template <class T> DEV T abs(T a) { return is_negative(a) ? neg(a) : a; }

// With no branch, so that equal quotients merge, and a reciprocal can leave its loop.
template <class T> DEV T div(T a, T b) {
  const bool negates = is_negative(b) && b == T(-1);
  const T quotient = a / (negates || b == 0 ? T(1) : b);
  return negates ? neg(quotient) : quotient;
}

template <class T> DEV T rem(T a, T b) { return sub(a, mul(div(a, b), b)); }

template <class T> DEV bool rounds_up(T a, T b) {
  return rem(a, b) != 0 && is_negative(a) != is_negative(b);
}

template <class T> DEV T floordiv(T a, T b) { return sub(div(a, b), T(rounds_up(a, b))); }

template <class T> DEV T mod(T a, T b) { return rounds_up(a, b) ? add(rem(a, b), b) : rem(a, b); }

template <class T> DEV T cdiv(T a, T b) {
  return add(div(a, b), T(rem(a, b) != 0 && !rounds_up(a, b)));
}

template <class T> DEV T min(T a, T b) { return b < a ? b : a; }

template <class T> DEV T max(T a, T b) { return a < b ? b : a; }

template <class T> DEV T shl(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(u64(a) << b) : T(0); }

template <class T> DEV T shr(T a, T b) {
  return u64(b) < 8 * sizeof(T) ? T(a >> b) : T(is_negative(a) ? -1 : 0);
}

template <class T> DEV T popcount(T a) {
  const u64 bits = u64(a) << (64 - 8 * sizeof(T));
  return T(__popc(u32(bits >> 32)) + __popc(u32(bits)));
}

// The nearest number to a / b, by one correction of a * (1 / b) (Brisebarre, Muller and Raina,
// 2004). Calls with one divisor share its reciprocal.
DEV f32 quotient(f32 a, f32 b) {
  const f32 inverse = 1 / b, estimate = a * inverse;
  return fmaf(-fmaf(b, estimate, -a), inverse, estimate);
}

// Whether no step of `quotient` overflows or underflows. A zero keeps its sign only if b > 0.
DEV bool suits_quotient(f32 a, f32 b) {
  const f32 size = fabsf(b), lowest = fmaxf(0x1p-100f, size * 0x1p-124f);
  const f32 highest = size > 0x1p-100f && size < 0x1p125f ? size * 0x1p126f : 0;
  return (fabsf(a) < highest) & ((fabsf(a) >= lowest) | (a == fminf(b, 0.0f)));
}

// The same, for a quotient that goes on to f16 or less, where a tiny one is zero anyway.
DEV bool suits_narrow_quotient(f32 a, f32 b) {
  return fabsf(a) < (b > 0x1p-60f && b < 0x1p90f ? b * 0x1p30f : 0);
}

// The steps of `/` without its branch, which would keep each division from overlapping the next.
// Clears `safe` where they may have underflowed; an overflow gives NaN, which does too.
DEV f32 unchecked_quotient(f32 a, f32 b, bool& safe) {
  const f32 rough = reciprocal_approx<true>(b), inverse = fmaf(rough, fmaf(-b, rough, 1.0f), rough);
  const f32 estimate = a * inverse, result = fmaf(inverse, fmaf(-b, estimate, a), estimate);
  safe &= (fabsf(a) >= 0x1p-100f) & (fabsf(result) >= 0x1p-100f);
  return result;
}

// The same test again, passing zero dividends too, such as the rows past a tensor's end. `/` is
// slowest for those, and `result` lacks only their sign.
DEV f32 rechecked_quotient(f32 a, f32 b, f32 result, bool& safe) {
  safe &= a == 0 ? result == 0 : (fabsf(a) >= 0x1p-100f) & (fabsf(result) >= 0x1p-100f);
  return copysignf(result, a * b);
}

template <class T> DEV T unless_nan(T result, T a, T b) { return a != a ? a : b != b ? b : result; }

DEV f32 flush(f32 x) { return fabsf(x) < 0x1p-126f ? x * 0.0f : x; }

template <bool Flush> DEV f32 exp_approx(f32 x) { return exp2_approx<Flush>(x * 1.44269504f); }

template <bool Flush> DEV f32 log_approx(f32 x) { return log2_approx<Flush>(x) * 0.693147181f; }

template <bool Flush> DEV f32 div_approx(f32 a, f32 b) { return a * reciprocal_approx<Flush>(b); }

// Truncates and saturates; NaN gives 0.
template <class T, class Float> DEV T to_integer(Float x) {
  constexpr bool is_signed = T(-1) < T(1);
  constexpr T largest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed));
  constexpr Float bound = Float(largest / 2 + 1) * 2;
  return x != x ? T(0) : x >= bound ? largest : x <= (is_signed ? -bound : 0) ? T(~largest) : T(x);
}

// The same number. Without this addition, ptxas 13.0 may convert a choice between two constants
// once, and give the result to the next element too.
DEV f64 settled(f64 x) {
#ifndef TILEJIT_HOST
  asm("add.rn.f64 %0, %0, 0d8000000000000000;" : "+d"(x));
#endif
  return x;
}

// Rounds to odd, so that rounding again to a narrow float is as good as rounding once. A large
// integer keeps 13 to 24 of its bits, which f32 then holds exactly.
template <class T> DEV f32 to_odd(T x) {
  T dropped = 0;
  UNROLL for (int bits = 24; bits < 8 * sizeof(T); bits += 12) {
    const T limit = T(1) << bits;
    if (x >= limit || (T(-1) < T(1) && x < neg(limit))) dropped = (limit >> 12) - 1;
  }
  return f32((x | ((x & dropped) + dropped)) & ~dropped);
}

// With integers alone, so that there is no conversion for ptxas to reuse.
DEV f32 to_odd(f64 x) {
  const u32 high = u32(bitcast<u64>(x) >> 32), low = u32(bitcast<u64>(x));
  const i32 field = high >> 20 & 0x7ff, exponent = field - 1023 + 127;
  const u32 digits = u32(field > 0) << 23 | (high & 0xfffff) << 3 | low >> 29 | (low << 3 != 0);
  const i32 shift = min(max(1 - exponent, 0), 24);
  const u32 kept = digits >> shift, size = (u32(max(exponent - 1, 0)) << 23) + kept;
  const u32 beyond = field < 0x7ff ? 0x7f7fffff : digits == 1 << 23 ? 0x7f800000 : 0x7fffffff;
  return bitcast<f32>((high & 0x80000000) |
                      (exponent < 255 ? size | (kept << shift != digits) : beyond));
}

// The bits of `x` with its last `Dropped` rounded away, to nearest even.
template <int Dropped> DEV u32 round_bits(f32 x) {
  const u32 bits = bitcast<u32>(x);
  return (x != x ? 0x7fffffff : bits + (bits >> Dropped & 1) + (1 << (Dropped - 1)) - 1) >> Dropped;
}

DEV f32 from_f16(f16 x) { return widen_half(x.bits); }

DEV f16 to_f16(f32 x) { return {round_to_half(x)}; }

DEV f32 from_bf16(bf16 x) { return bitcast<f32>(u32(x.bits) << 16); }

DEV bf16 to_bf16(f32 x) {
#if TILEJIT_SM >= 80 && !defined(TILEJIT_HOST)
  bf16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
  return y;
#else
  return {u16(round_bits<16>(x))};
#endif
}

DEV f32 from_tf32(tf32 x) { return bitcast<f32>(x); }

DEV tf32 to_tf32(f32 x) { return {round_bits<13>(x) << 13}; }

// Saturates.
template <int Mantissa> DEV u8 round_to_fp8(f32 x) {
#if TILEJIT_SM >= 89 && !defined(TILEJIT_HOST)
  u16 pair;
  if constexpr (Mantissa == 3)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return u8(pair);
#else
  constexpr int bias = Mantissa == 3 ? 7 : 15;
  const f32 size = fminf(fabsf(x), Mantissa == 3 ? 448.0f : 57344.0f);
  // Adding this leaves a subnormal's bits, rounded, at the end of the sum.
  const f32 shifter = f32(1 << (24 - bias - Mantissa));
  const u32 bits = size * (1 << (bias - 1)) < 1
                       ? bitcast<u32>(size + shifter) - bitcast<u32>(shifter)
                       : round_bits<23 - Mantissa>(size) - ((127 - bias) << Mantissa);
  return x != x ? u8(0x7f) : u8(bits | (bitcast<u32>(x) >> 24 & 0x80));
#endif
}

DEV f32 from_f8e4m3(f8e4m3 x) {
  const u32 size = x.bits & 0x7f;
  return widen_half(u16((x.bits & 0x80) << 8 | (size == 0x7f ? 0x7fff : size << 7))) * 256;
}

DEV f8e4m3 to_f8e4m3(f32 x) { return {round_to_fp8<3>(x)}; }

DEV f32 from_f8e5m2(f8e5m2 x) { return widen_half(u16(x.bits << 8)); }

DEV f8e5m2 to_f8e5m2(f32 x) { return {u8(round_to_fp8<2>(x) + (fabsf(x) > 0x1.fffffep127f))}; }
