// Checks of the tensors that a library kernel is given.
#pragma once

#include "tilejit/kernels.h"
#include "tilejit/tilejit.h"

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
  /// For kernels whose blocks read what other blocks would overwrite.
  void apart(const Tensor& out, std::initializer_list<const Tensor*> inputs) const;
  /// `given` if there is one, after checking it; else `fallback`.
  Shape tile(const Shape& given, const Shape& fallback) const;

private:
  const char* kernel_;
  Location at_;
};

/// The smallest tile extent that covers `extent`.
inline int64_t covering(int64_t extent) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(extent)));
}

/// The type that sums of `dtype` are kept in.
inline DType accumulator_for(DType dtype) {
  if (dtype >= f8e4m3) return dtype == f64 ? f64 : f32;
  return size_of(dtype) < 4 ? i32 : dtype;
}

inline bool uses_tensor_cores(DType dtype) {
  return dtype == i8 || dtype == u8 || (dtype >= f8e4m3 && dtype <= tf32);
}

} // namespace tilejit::kernels
