#include "extents.h"

namespace tilejit::runtime {
namespace {

/// Modulo `period` bytes, the axes whose strides it divides lead nowhere. This spans the others.
Addresses within_period(const Tensor& tensor, int64_t period) {
  const int element_bytes = size_of(tensor.dtype());
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.data());
  Addresses span = {address, address + element_bytes};
  for (auto [extent, stride] : llvm::zip(tensor.shape(), tensor.strides()))
    if (extent > 1 && stride * element_bytes % period != 0)
      (stride < 0 ? span.first : span.end) += (extent - 1) * stride * element_bytes;
  return span;
}

bool are_apart_modulo(const Tensor& a, const Tensor& b, int64_t period) {
  const Addresses first = within_period(a, period), second = within_period(b, period);
  const uint64_t gap =
      (static_cast<int64_t>(second.first - first.first) % period + period) % period;
  return first.end - first.first <= gap && gap + (second.end - second.first) <= uint64_t(period);
}

} // namespace

std::pair<int64_t, int64_t> span_of(const Tensor& tensor) {
  int64_t first = 0, last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 0) return {0, 0};
    const int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    (reach < 0 ? first : last) += reach;
  }
  return {first, last + 1};
}

Addresses addresses_of(const Tensor& tensor) {
  const auto [first, end] = span_of(tensor);
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.data());
  const int element_bytes = size_of(tensor.dtype());
  return {address + first * element_bytes, address + end * element_bytes};
}

bool have_one_form(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return llvm::all_of(llvm::seq(0, a.rank()), [&](int axis) {
    return a.shape()[axis] == 1 || a.strides()[axis] == b.strides()[axis];
  });
}

bool interleave(const Tensor& a, const Tensor& b) {
  if (a.data() == b.data()) return false;
  for (const Tensor* tensor : {&a, &b})
    for (auto [extent, stride] : llvm::zip(tensor->shape(), tensor->strides()))
      if (extent > 1 && stride != 0 &&
          are_apart_modulo(a, b, std::abs(stride) * size_of(tensor->dtype())))
        return true;
  return false;
}

} // namespace tilejit::runtime
