// Element types, and host numbers on their way to becoming elements.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)
namespace tilejit {

enum class DType : std::uint8_t {
  bool_,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f8e4m3,
  f8e5m2,
  f16,
  bf16,
  tf32,
  f32,
  f64
};

inline constexpr DType bool_ = DType::bool_;
inline constexpr DType i8 = DType::i8, i16 = DType::i16, i32 = DType::i32, i64 = DType::i64;
inline constexpr DType u8 = DType::u8, u16 = DType::u16, u32 = DType::u32, u64 = DType::u64;
inline constexpr DType f8e4m3 = DType::f8e4m3, f8e5m2 = DType::f8e5m2;
inline constexpr DType f16 = DType::f16, bf16 = DType::bf16, tf32 = DType::tf32;
inline constexpr DType f32 = DType::f32, f64 = DType::f64;

/// The bytes that one element takes in memory.
int size_of(DType dtype);
const char* name_of(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// Extents, strides or steps: one number an axis.
using Shape = std::vector<std::int64_t>;

namespace detail {

template <class T>
concept Number = std::is_arithmetic_v<T>;

template <Number T> constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return bool_;
  else if constexpr (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? f32 : f64;
  else if constexpr (std::is_signed_v<T>)
    return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  else
    return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}

/// Any host number, held exactly in the widest type of its kind: bool_, i64, u64 or f64.
struct Literal {
  DType dtype = i64;
  std::uint64_t bits = 0;

  constexpr Literal() = default;
  template <Number T> constexpr Literal(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      dtype = f64;
      bits = __builtin_bit_cast(std::uint64_t, static_cast<double>(value));
    } else {
      dtype = std::is_same_v<T, bool> ? bool_ : std::is_signed_v<T> ? i64 : u64;
      bits = static_cast<std::uint64_t>(+value);
    }
  }
};

} // namespace detail
} // namespace tilejit
#pragma GCC visibility pop
