// Checks of the tensors that a library kernel is given.
#pragma once

#include "tilejit/tilejit.h"
#include "tilejit/transformer.h"

#include <algorithm>
#include <bit>

namespace tilejit::kernels {

using std::int64_t;

class Checks {
public:
  Checks(const char* kernel, Location at) : kernel_(kernel), at_(at) {}

  void that(bool holds, const std::string& otherwise) const;
  void rank(const char* name, const Tensor& tensor, int lowest, int highest = 0) const;
  void shape(const char* name, const Tensor& tensor, const Shape& expected) const;
  void dtype(const char* name, const Tensor& tensor, DType expected) const;
  void floats(const char* name, const Tensor& tensor) const;
  /// f16 or bf16; and i8 or fp8.
  void halves(const char* name, const Tensor& tensor) const;
  void bytes(const char* name, const Tensor& tensor) const;
  /// i32 or i64, in this shape.
  void indices(const char* name, const Tensor& tensor, const Shape& expected) const;
  /// The last extent of attention's queries or values, which have this rank.
  int64_t head_size(const char* name, const Tensor& x, int expected_rank) const;
  /// A cache for heads of the size and type that `x` has.
  void cache(const PagedCache& cache, const Tensor& x) const;
  /// An integer type that holds the positions of `count` elements.
  void positions(const char* name, const Tensor& tensor, int64_t count) const;
  /// The tile extent for a kernel that loads whole rows of the matrix `x`.
  int64_t row_width(const char* name, const Tensor& x) const;
  /// For kernels whose blocks read what other blocks would overwrite.
  void apart(const Tensor& out, std::initializer_list<const Tensor*> inputs) const;
  /// `given` if there is one, after checking it; else `fallback`.
  Shape tile(const Shape& given, const Shape& fallback) const;

private:
  const char* kernel_;
  Location at_;
};

/// For lengths that often change: `extent` rounded up by at most an eighth, so that many share a
/// variant.
inline int64_t coarse(int64_t extent) {
  const int64_t unit = std::max<int64_t>(std::bit_floor(std::uint64_t(extent)) / 8, 16);
  return extent < 16 ? std::bit_ceil(std::uint64_t(extent)) : cdiv(extent, unit) * unit;
}
/// The least power of two that covers `extent`.
inline int64_t covering(int64_t extent) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(extent)));
}

int64_t sm_count(Device device);

inline bool is_float(DType dtype) {
  return dtype == f8e4m3 || dtype == f8e5m2 || dtype == f16 || dtype == bf16 || dtype == tf32 ||
         dtype == f32 || dtype == f64;
}

/// The type that sums of `dtype` are kept in.
inline DType accumulator_for(DType dtype) {
  if (is_float(dtype)) return dtype == f64 ? f64 : f32;
  return size_of(dtype) < 4 ? i32 : dtype;
}

/// The same, but wide enough to lose nothing that `out` could hold.
inline DType accumulator_for(DType dtype, DType out) {
  if (is_float(dtype)) return size_of(out) == 8 ? f64 : accumulator_for(dtype);
  return size_of(dtype) < 8 && (size_of(out) == 8 || is_float(out)) ? i64 : accumulator_for(dtype);
}

/// `a` and `b` in the type that arithmetic on them needs, if its result goes to `out`.
inline std::pair<Tile, Tile> widened_for(const View& out, const Tile& a, const Tile& b) {
  const DType dtype = accumulator_for((a + b).dtype(), out.dtype());
  return {astype(a, dtype), astype(b, dtype)};
}

inline bool uses_tensor_cores(DType dtype) {
  return dtype == i8 || dtype == u8 || (is_float(dtype) && dtype != f32 && dtype != f64);
}

} // namespace tilejit::kernels
