// Other ways to look at a tensor's memory. Each result shares it, and keeps it alive.
#include "arguments.h"

namespace tilejit {
namespace {

/// `shape` with its -1 worked out, so that it has `size` elements.
Shape completed(Shape shape, const Tensor& tensor, Location at) {
  const std::string asked = shape_text(shape);
  const auto open = llvm::find(shape, -1);
  if (llvm::count(shape, -1) > 1) fail(at, "only one extent of {} may be -1", asked);
  if (open != shape.end()) *open = 1;
  const Shape strides = runtime::row_major_strides(shape, at);
  const int64_t known = llvm::is_contained(shape, 0) ? 0
                        : shape.empty()              ? 1
                                                     : shape[0] * strides[0];
  if (open == shape.end() ? known != tensor.size() : known == 0 || tensor.size() % known != 0)
    fail(at, "a tensor of shape {} cannot be reshaped to {}", shape_text(tensor.shape()), asked);
  if (open != shape.end()) *open = tensor.size() / known;
  return shape;
}

/// From the last axis on, new axes divide up each run of old ones that steps evenly through memory.
std::optional<Shape> strides_for(const Shape& shape, const Tensor& tensor) {
  Shape strides(shape.size());
  int old_axis = tensor.rank() - 1;
  int64_t left = 1, stride = 1; // of the run
  for (int axis = count_of(shape) - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; --old_axis) {
      if (tensor.shape()[old_axis] == 1) continue;
      if (left == 1) stride = tensor.strides()[old_axis];
      if (tensor.strides()[old_axis] != stride * left) return std::nullopt;
      left *= tensor.shape()[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

} // namespace

Tensor Tensor::slice(int axis, int64_t start, int64_t stop, int64_t step, Location at) const {
  axis = checked_axis(axis, rank(), at);
  const int64_t extent = shape_[axis];
  if (step == 0) fail(at, "the step of a slice cannot be 0");
  const auto [low, high] = step > 0 ? std::pair(start, stop) : std::pair(stop, start);
  const int64_t least = step > 0 ? 0 : -1;
  if (low < least || low > high || high > extent + least)
    fail(at, "the slice from {} to {} by {} is not within axis {}, of extent {}", start, stop, step,
         axis, extent);
  Tensor part = *this;
  part.shape_[axis] = cdiv(stop - start, step);
  if (part.shape_[axis] > 1) part.strides_[axis] *= step;
  if (part.size() > 0)
    part.data_ = static_cast<std::byte*>(data_) + start * strides_[axis] * size_of(dtype_);
  return part;
}

Tensor Tensor::select(int axis, int64_t index, Location at) const {
  axis = checked_axis(axis, rank(), at);
  if (index < 0 || index >= shape_[axis])
    fail(at, "index {} is not within axis {}, of extent {}", index, axis, shape_[axis]);
  Tensor part = slice(axis, index, index + 1, 1, at);
  part.shape_.erase(part.shape_.begin() + axis);
  part.strides_.erase(part.strides_.begin() + axis);
  return part;
}

Tensor Tensor::permute(const std::vector<int>& axes, Location at) const {
  Tensor permuted = *this;
  int axis = 0;
  for (const int source : checked_permutation(axes, rank(), at)) {
    permuted.shape_[axis] = shape_[source];
    permuted.strides_[axis++] = strides_[source];
  }
  return permuted;
}

Tensor Tensor::reshape(const Shape& shape, Location at) const {
  Tensor reshaped = *this;
  reshaped.shape_ = completed(shape, *this, at);
  const std::optional<Shape> strides = size() ? strides_for(reshaped.shape_, *this)
                                              : runtime::row_major_strides(reshaped.shape_, at);
  if (!strides)
    fail(at,
         "a tensor of shape {} with strides {} has no view of shape {}; copy_from it into a "
         "row-major tensor first",
         shape_text(shape_), shape_text(strides_), shape_text(reshaped.shape_));
  reshaped.strides_ = *strides;
  return reshaped;
}

Tensor Tensor::view(DType dtype, Location at) const {
  Tensor viewed = *this;
  viewed.dtype_ = dtype;
  const int from = size_of(dtype_), to = size_of(dtype);
  if (from == to) return viewed;
  if (rank() == 0 || (strides_.back() != 1 && shape_.back() > 1))
    fail(at, "a view of {} as {} needs a last axis with stride 1, and the strides are {}", dtype_,
         dtype, shape_text(strides_));
  const auto rescaled = [&](int64_t elements, const char* what) {
    if (elements * from % to != 0)
      fail(at, "{} of {} bytes cannot be viewed as {}, of {} bytes", what, elements * from, dtype,
           to);
    return elements * from / to;
  };
  viewed.shape_.back() = rescaled(shape_.back(), "a last axis");
  viewed.strides_.back() = 1;
  for (int axis = 0; axis + 1 < rank(); ++axis)
    if (shape_[axis] > 1) viewed.strides_[axis] = rescaled(strides_[axis], "a stride");
  if (reinterpret_cast<std::uintptr_t>(data_) % to != 0)
    fail(at, "the tensor's address is not aligned to the {} bytes of {}", to, dtype);
  return viewed;
}

} // namespace tilejit
