// Which bytes a tensor touches.
#pragma once

#include "support.h"
#include "tilejit/tensor.h"

namespace tilejit::runtime {

/// The elements from the lowest that a tensor touches to just past the highest, from its first.
std::pair<int64_t, int64_t> span_of(const Tensor& tensor);

/// The bytes of that span.
struct Addresses {
  std::uintptr_t first, end;
  bool overlaps(const Addresses& other) const {
    return std::max(first, other.first) < std::min(end, other.end);
  }
  bool contains(const Addresses& other) const { return first <= other.first && other.end <= end; }
};
Addresses addresses_of(const Tensor& tensor);

/// Whether both have one type, shape and strides.
bool have_one_form(const Tensor& a, const Tensor& b);
inline bool are_one_view(const Tensor& a, const Tensor& b) {
  return a.data() == b.data() && have_one_form(a, b);
}

/// For tensors whose spans overlap: true if they surely have no byte in common, as the two halves
/// of each row have not.
bool interleave(const Tensor& a, const Tensor& b);
inline bool may_overlap(const Tensor& a, const Tensor& b) {
  return addresses_of(a).overlaps(addresses_of(b)) && !interleave(a, b);
}

} // namespace tilejit::runtime
