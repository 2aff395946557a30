#include "backend.h"

#include <numeric>

namespace tilejit {
namespace {

using detail::Access;

/// Keeps every offset, in bytes, well inside 63 bits.
constexpr double most_elements = 0x1p56;

void check_shape(const Shape& shape, Location at) {
  if (count_of(shape) > limits::rank)
    fail(at, "a tensor has at most {} axes, not {}", limits::rank, shape.size());
  double elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail(at, "the shape {} has a negative extent", shape_text(shape));
    elements *= static_cast<double>(std::max<int64_t>(extent, 1));
  }
  if (elements > most_elements) fail(at, "a tensor of shape {} is too large", shape_text(shape));
}

/// Converts the strided elements at `from`, and writes them in row-major order at `to`.
void convert_elements(std::byte*& to, DType to_type, const std::byte* from, DType from_type,
                      ArrayRef<int64_t> shape, ArrayRef<int64_t> strides) {
  if (shape.empty()) return convert_elements(to, to_type, from, from_type, int64_t{1}, int64_t{0});
  const int64_t step = strides[0] * size_of(from_type);
  if (shape.size() == 1) {
    ir::convert_run(to, to_type, from, from_type, shape[0], step);
    to += shape[0] * size_of(to_type);
    return;
  }
  for (int64_t i = 0; i < shape[0]; ++i)
    convert_elements(to, to_type, from + i * step, from_type, shape.drop_front(),
                     strides.drop_front());
}

} // namespace

Shape runtime::row_major_strides(const Shape& shape, Location at) {
  check_shape(shape, at);
  Shape strides(shape.size(), 1);
  for (int axis = count_of(shape) - 2; axis >= 0; --axis)
    strides[axis] = strides[axis + 1] * std::max<int64_t>(shape[axis + 1], 1);
  return strides;
}

Tensor::Tensor(Device device, void* data, Shape shape, Shape strides, DType dtype)
    : device_(device), data_(data), shape_(std::move(shape)), strides_(std::move(strides)),
      dtype_(dtype) {}

Tensor Tensor::empty(Device device, const Shape& shape, DType dtype, Location at) {
  Tensor tensor(device, nullptr, shape, runtime::row_major_strides(shape, at), dtype);
  if (const size_t bytes = tensor.size() * size_of(dtype))
    tensor.owner_ = Access::backend(device).allocate(bytes, at);
  tensor.data_ = tensor.owner_.get();
  return tensor;
}

Tensor Tensor::zeros(Device device, const Shape& shape, DType dtype, Location at) {
  Tensor tensor = empty(device, shape, dtype, at);
  if (tensor.data_) Access::backend(device).clear(tensor.data_, tensor.size() * size_of(dtype));
  return tensor;
}

Tensor Tensor::wrap(Device device, void* pointer, const Shape& shape, const Shape& strides,
                    DType dtype, Location at) {
  check_shape(shape, at);
  if (strides.size() != shape.size())
    fail(at, "the shape {} needs {} strides, not {}", shape_text(shape), shape.size(),
         strides.size());
  for (auto [extent, stride] : llvm::zip(shape, strides))
    if (std::abs(static_cast<double>(extent) * static_cast<double>(stride)) > most_elements)
      fail(at, "the strides {} reach beyond any memory; they count elements", shape_text(strides));
  Tensor tensor(device, pointer, shape, strides, dtype);
  if (reinterpret_cast<std::uintptr_t>(pointer) % size_of(dtype))
    fail(at, "the pointer is not aligned to the {} bytes of {}", size_of(dtype), dtype);
  if (tensor.size() == 0) return tensor;
  if (!pointer) fail(at, "the pointer is null, but the shape {} has elements", shape_text(shape));
  Access::backend(device).check_pointer(pointer, at);
  return tensor;
}

Tensor Tensor::upload(Device device, const void* values, size_t count, DType from,
                      const Shape& shape, DType dtype, Location at) {
  check_shape(shape, at);
  const int64_t size = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
  if (count != static_cast<size_t>(size))
    fail(at, "the shape {} has {} elements, but {} values are given", shape_text(shape), size,
         count);
  Tensor tensor = empty(device, shape, dtype, at);
  if (size == 0) return tensor;
  std::vector<std::byte> converted;
  if (from != dtype) {
    converted.resize(count * size_of(dtype));
    std::byte* to = converted.data();
    convert_elements(to, dtype, static_cast<const std::byte*>(values), from, size, int64_t{1});
    values = converted.data();
  }
  Access::backend(device).copy(tensor.data_, values, count * size_of(dtype));
  return tensor;
}

void Tensor::download(void* values, DType to) const {
  detail::Backend& backend = Access::backend(device_);
  const int64_t element_bytes = size_of(dtype_);
  if (size() == 0) return backend.synchronize(std::nullopt);
  if (to == dtype_ && strides_ == runtime::row_major_strides(shape_, {}))
    return backend.copy(values, data_, size() * element_bytes);
  const auto [first, end] = runtime::span_of(*this);
  std::vector<std::byte> span((end - first) * element_bytes);
  backend.copy(span.data(), static_cast<std::byte*>(data_) + first * element_bytes, span.size());
  auto* next = static_cast<std::byte*>(values);
  convert_elements(next, to, span.data() - first * element_bytes, dtype_, shape_, strides_);
}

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

Tensor Tensor::permute(const std::vector<int>& axes, Location at) const {
  Tensor permuted = *this;
  int axis = 0;
  for (const int source : checked_permutation(axes, rank(), at)) {
    permuted.shape_[axis] = shape_[source];
    permuted.strides_[axis++] = strides_[source];
  }
  return permuted;
}

int64_t Tensor::shape(int axis, Location at) const {
  return shape_[checked_axis(axis, rank(), at)];
}

int64_t Tensor::size() const {
  return std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies<>());
}

} // namespace tilejit
