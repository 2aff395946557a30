#include "ir/number.h"

#include <llvm/Support/MathExtras.h>

#include <cmath>
#include <cstring>
#include <ostream>

namespace tilejit {
namespace {

struct TypeInfo {
  const char* name;
  int bytes;
  int exponent_bits = 0;
  int mantissa_bits = 0;
};

const TypeInfo& info(DType dtype) {
  static constexpr TypeInfo table[] = {
      {"bool", 1},       {"i8", 1},           {"i16", 2},          {"i32", 4},
      {"i64", 8},        {"u8", 1},           {"u16", 2},          {"u32", 4},
      {"u64", 8},        {"f8e4m3", 1, 4, 3}, {"f8e5m2", 1, 5, 2}, {"f16", 2, 5, 10},
      {"bf16", 2, 8, 7}, {"tf32", 4, 8, 10},  {"f32", 4, 8, 23},   {"f64", 8, 11, 52}};
  if (!ir::is_valid(dtype)) fail({}, "{} is not a DType", static_cast<int>(dtype));
  return table[static_cast<int>(dtype)];
}

} // namespace

int size_of(DType dtype) { return info(dtype).bytes; }
const char* name_of(DType dtype) { return info(dtype).name; }
std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

namespace ir {
namespace {

/// A float format narrower than f32. LLVM 14's APFloat has neither fp8 nor tf32.
class NarrowFloat {
public:
  explicit NarrowFloat(DType dtype)
      : dtype_(dtype), mantissa_(info(dtype).mantissa_bits),
        bias_((1 << (info(dtype).exponent_bits - 1)) - 1),
        sign_(Bits{1} << (info(dtype).exponent_bits + mantissa_)),
        // e4m3 has no infinity: only the all-ones pattern is special, and it is NaN.
        first_special_(dtype == f8e4m3 ? sign_ - 1 : sign_ - (Bits{1} << mantissa_)) {}

  double decode(Bits bits) const {
    const Bits magnitude = bits & (sign_ - 1);
    const int exponent = std::max(static_cast<int>(magnitude >> mantissa_), 1);
    double value = static_cast<double>(magnitude - (Bits(exponent - 1) << mantissa_)) *
                   power_of_two(exponent - bias_ - mantissa_);
    if (magnitude >= first_special_)
      value = magnitude == first_special_ && dtype_ != f8e4m3 ? INFINITY : NAN;
    return std::bit_cast<double>(std::bit_cast<Bits>(value) | Bits{(bits & sign_) != 0} << 63);
  }

  Bits encode(double value) const {
    if (std::isnan(value)) return sign_ - 1;
    const Bits sign = (std::bit_cast<Bits>(value) >> 63) * sign_;
    if (std::isinf(value) && dtype_ != f8e4m3) return sign | first_special_;
    const double magnitude = std::min(std::abs(value), 0x1p200);
    const int exponent =
        std::max(static_cast<int>(std::bit_cast<Bits>(magnitude) >> 52) - 1023, 1 - bias_);
    // A mantissa that rounds up to the next power of two carries into the exponent by itself.
    const Bits rounded =
        (Bits(exponent + bias_ - 1) << mantissa_) +
        static_cast<Bits>(std::llrint(magnitude * power_of_two(mantissa_ - exponent)));
    const bool saturates = size_of(dtype_) == 1;
    return sign | std::min(rounded, first_special_ - saturates);
  }

private:
  static double power_of_two(int n) { return std::bit_cast<double>(Bits(n + 1023) << 52); }

  DType dtype_;
  int mantissa_, bias_;
  Bits sign_, first_special_;
};

constexpr int tf32_unused_bits = 13;

/// Rounds to odd, so that rounding the result to a narrower float is as good as rounding once.
double sticky_double(Bits bits, DType dtype) {
  const bool negative = is_signed(dtype) && static_cast<int64_t>(bits) < 0;
  Bits magnitude = negative ? 0 - bits : bits;
  if (magnitude >> 53 && magnitude & 0x7ff) magnitude = (magnitude & ~Bits{0x7ff}) | 0x800;
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

Bits saturate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  const int width = 8 * size_of(dtype) - is_signed(dtype);
  const Bits largest = llvm::maxUIntN(width);
  const double bound = std::ldexp(1.0, width);
  if (value >= bound) return largest;
  if (is_unsigned(dtype)) return value <= 0 ? 0 : static_cast<Bits>(value);
  return value <= -bound ? ~largest : static_cast<Bits>(static_cast<int64_t>(value));
}

} // namespace

Bits wrap(Bits bits, DType dtype) {
  if (dtype == bool_) return bits & 1;
  const int width = 8 * size_of(dtype);
  return is_signed(dtype) ? llvm::SignExtend64(bits, width) : bits & llvm::maxUIntN(width);
}

double to_double(Bits bits, DType dtype) {
  if (dtype == f64) return std::bit_cast<double>(bits);
  if (dtype == f32 || dtype == tf32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (is_float(dtype)) return NarrowFloat(dtype).decode(bits);
  if (is_signed(dtype)) return static_cast<double>(static_cast<int64_t>(bits));
  return static_cast<double>(bits);
}

Bits from_double(double value, DType dtype) {
  if (dtype == f64) return std::bit_cast<Bits>(value);
  if (dtype == f32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (dtype == tf32) return NarrowFloat(dtype).encode(value) << tf32_unused_bits;
  if (is_float(dtype)) return NarrowFloat(dtype).encode(value);
  return dtype == bool_ ? value != 0 : saturate(value, dtype);
}

Bits convert(Bits bits, DType from, DType to) {
  if (from == to) return bits;
  if (is_float(from) || to == f64) return from_double(to_double(bits, from), to);
  if (is_float(to)) return from_double(sticky_double(bits, from), to);
  return to == bool_ ? bits != 0 : wrap(bits, to);
}

bool fits(Bits bits, DType from, DType to) {
  const bool top_bit = static_cast<int64_t>(bits) < 0;
  return wrap(bits, to) == bits && (!top_bit || is_signed(from) == is_signed(to));
}

bool is_multiple(Bits bits, DType dtype, int64_t divisor) {
  return is_signed(dtype) ? static_cast<int64_t>(bits) % divisor == 0 : bits % divisor == 0;
}

// Copies of a fixed size become single instructions.
Bits read_element(const void* address, DType dtype) {
  Bits bits = 0;
  switch (info(dtype).bytes) {
  case 1: std::memcpy(&bits, address, 1); break;
  case 2: std::memcpy(&bits, address, 2); break;
  case 4: std::memcpy(&bits, address, 4); break;
  default: std::memcpy(&bits, address, 8);
  }
  return dtype == bool_ ? bits != 0 : is_signed(dtype) ? wrap(bits, dtype) : bits;
}

void write_element(void* address, DType dtype, Bits bits) {
  switch (info(dtype).bytes) {
  case 1: std::memcpy(address, &bits, 1); break;
  case 2: std::memcpy(address, &bits, 2); break;
  case 4: std::memcpy(address, &bits, 4); break;
  default: std::memcpy(address, &bits, 8);
  }
}

[[gnu::flatten]] void convert_run(std::byte* to, DType to_type, const std::byte* from,
                                  DType from_type, int64_t count, int64_t step) {
  const int to_bytes = info(to_type).bytes;
  for (int64_t i = 0; i < count; ++i)
    write_element(to + i * to_bytes, to_type,
                  convert(read_element(from + i * step, from_type), from_type, to_type));
}

std::string number_text(Bits bits, DType dtype) {
  if (dtype == bool_) return bits ? "true" : "false";
  if (is_signed(dtype)) return fmt::to_string(static_cast<int64_t>(bits));
  if (is_unsigned(dtype)) return fmt::to_string(bits);
  const double value = to_double(bits, dtype);
  return dtype == f64 ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
}

} // namespace ir
} // namespace tilejit
