#include "matrices.h"

namespace tilejit::kernels {
namespace {

bool lies_by_rows(const Tensor& x) {
  return std::abs(x.strides().back()) <= std::abs(x.strides().end()[-2]);
}

} // namespace

int64_t vector_bytes(const Tensor& x) {
  const int bytes = size_of(x.dtype()), axis = x.rank() - (lies_by_rows(x) ? 1 : 2);
  if (x.strides()[axis] != 1) return bytes;
  std::uint64_t addresses = reinterpret_cast<std::uintptr_t>(x.data()) | 16;
  for (int other = 0; other < x.rank(); ++other)
    if (other != axis && x.shape(other) > 1) addresses |= x.strides()[other] * bytes;
  return int64_t{1} << std::countr_zero(addresses);
}

Temporary aligned_matrices(const Shape& shape, DType dtype, bool by_rows) {
  const int64_t rows = shape.end()[-2], columns = shape.back(), line = 128 / size_of(dtype);
  const int64_t pitch = cdiv(by_rows ? columns : rows, line) * line;
  Shape strides = by_rows ? Shape{pitch, 1} : Shape{1, pitch};
  if (shape.size() == 3) strides.insert(strides.begin(), pitch * (by_rows ? rows : columns));
  return {shape, strides, dtype};
}

std::optional<Repacked> repack(const Tensor& x, int k_axis, int64_t uses, Location at) {
  static const Kernel kernel("repack", [](View x, View out, int64_t tm, int64_t tn) {
    store_matrix(out, bid(2), bid(0), bid(1), load_matrix(x, bid(2), bid(0), bid(1), tm, tn));
  });
  const bool is_by_rows = lies_by_rows(x);
  // wgmma transposes only 16-bit operands.
  const bool needs_k_major = size_of(x.dtype()) != 2 && x.device().arch() == "sm_90a";
  const bool by_rows = needs_k_major ? k_axis == -1 : is_by_rows;

  // Below 4 bytes there is no pipeline at all, and below 16 a slower one.
  const int64_t bytes = vector_bytes(x);
  const bool is_slower = bytes < 16 || by_rows != is_by_rows;
  const bool pays = (bytes < 4 && uses >= 64) || (is_slower && uses >= 1024);
  if (!uses_tensor_cores(x.dtype()) || x.shape(k_axis) < 256 || !pays) return std::nullopt;

  const Temporary packed = aligned_matrices(x.shape(), x.dtype(), by_rows);
  const int64_t tm = by_rows != is_by_rows ? 64 : by_rows ? 8 : 512, tn = 4096 / tm;
  const Grid grid(cdiv(x.shape(-2), tm), cdiv(x.shape(-1), tn), batches_of(x), at);
  return Repacked{packed, {kernel, grid, x, packed, tm, tn}};
}

} // namespace tilejit::kernels
