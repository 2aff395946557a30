// Elements as bits: what each DType holds, and exact conversions between them.
#pragma once

#include "support.h"

namespace tilejit::ir {

/// One element. Integers are extended to 64 bits by their signedness; floats keep their encoding.
using Bits = uint64_t;

inline bool is_signed(DType t) { return t >= i8 && t <= i64; }
inline bool is_unsigned(DType t) { return t >= u8 && t <= u64; }
inline bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }
inline bool is_float(DType t) { return t >= f8e4m3; }
/// The floats that have no arithmetic of their own: they compute in f32.
inline bool is_narrow_float(DType t) { return is_float(t) && t < f32; }
/// The type that arithmetic on `t` is done in.
inline DType arithmetic_type(DType t) { return is_narrow_float(t) ? f32 : t; }
inline bool is_valid(DType t) { return t <= f64; }

/// Keeps the low bits that `dtype` has, and extends them.
Bits wrap(Bits bits, DType dtype);
double to_double(Bits bits, DType dtype);
Bits from_double(double value, DType dtype);
/// The meaning of `astype`.
Bits convert(Bits bits, DType from, DType to);
/// Whether an integer keeps its value in the integer or bool type `to`.
bool fits(Bits bits, DType from, DType to);
bool is_multiple(Bits bits, DType dtype, int64_t divisor);

Bits read_element(const void* address, DType dtype);
void write_element(void* address, DType dtype, Bits bits);
/// Converts `count` elements that lie `step` bytes apart, and writes them side by side.
void convert_run(std::byte* to, DType to_type, const std::byte* from, DType from_type,
                 int64_t count, int64_t step);

/// The shortest text that reads back as the same element.
std::string number_text(Bits bits, DType dtype);

} // namespace tilejit::ir
