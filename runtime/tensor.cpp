// Making tensors, and reading them back.
#include "backend.h"
#include "cuda/cuda_backend.h"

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

/// The number of elements, once the shape is checked.
size_t checked_size(const Shape& shape, Location at) {
  check_shape(shape, at);
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
}

Tensor allocated(Device device, const Shape& shape, DType dtype, Location at,
                 function_ref<std::shared_ptr<void>(size_t)> allocate) {
  const size_t bytes = checked_size(shape, at) * size_of(dtype);
  Tensor tensor = Access::form(shape, runtime::row_major_strides(shape, at), dtype);
  const std::shared_ptr<void> memory = bytes ? allocate(bytes) : nullptr;
  Access::move(tensor, device, memory.get(), memory);
  return tensor;
}

Tensor cleared(Tensor tensor, const Stream& stream) {
  if (const size_t bytes = tensor.size() * size_of(tensor.dtype()))
    Access::backend(stream.device()).fill_on(stream.handle(), tensor.data(), 0, bytes);
  return tensor;
}

} // namespace

Shape runtime::row_major_strides(const Shape& shape, Location at) {
  check_shape(shape, at);
  Shape strides(shape.size(), 1);
  for (int axis = count_of(shape) - 2; axis >= 0; --axis)
    strides[axis] = strides[axis + 1] * std::max<int64_t>(shape[axis + 1], 1);
  return strides;
}

void runtime::check_has_memory(const Tensor& tensor, Location at) {
  if (Access::was_moved_from(tensor)) fail(at, "this tensor was moved from");
  if (Access::is_temporary(tensor))
    fail(at, "a Temporary has memory only in the kernels of a Call; use Tensor::empty instead");
}

Tensor::Tensor(Device device, void* data, Shape shape, Shape strides, DType dtype)
    : device_(device), data_(data), shape_(std::move(shape)), strides_(std::move(strides)),
      dtype_(dtype), owner_(std::shared_ptr<void>(), data) {}

Tensor Tensor::empty(Device device, const Shape& shape, DType dtype, Location at) {
  return allocated(device, shape, dtype, at,
                   [&](size_t bytes) { return Access::backend(device).allocate(bytes, at); });
}

Tensor Tensor::empty(const Stream& stream, const Shape& shape, DType dtype, Location at) {
  return allocated(stream.device(), shape, dtype, at, [&](size_t bytes) {
    return Access::backend(stream.device()).allocate_on(stream, bytes, at);
  });
}

Tensor Tensor::pinned(const Shape& shape, DType dtype, Location at) {
  Tensor tensor = allocated(Device::cpu(), shape, dtype, at, [&](size_t bytes) {
    return Device::cuda_count() ? runtime::allocate_pinned(bytes, at)
                                : Access::backend(Device::cpu()).allocate(bytes, at);
  });
  tensor.memory_ = Memory::pinned;
  return tensor;
}

Tensor Tensor::zeros(Device device, const Shape& shape, DType dtype, Location at) {
  Tensor tensor = cleared(empty(device, shape, dtype, at), device.stream());
  device.stream().synchronize();
  return tensor;
}

Tensor Tensor::zeros(const Stream& stream, const Shape& shape, DType dtype, Location at) {
  return cleared(empty(stream, shape, dtype, at), stream);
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
  if (const size_t size = checked_size(shape, at); count != size)
    fail(at, "the shape {} has {} elements, but {} values are given", shape_text(shape), size,
         count);
  std::vector<std::byte> converted;
  if (from != dtype) {
    converted.resize(count * size_of(dtype));
    ir::convert_run(converted.data(), dtype, static_cast<const std::byte*>(values), from,
                    static_cast<int64_t>(count), size_of(from));
    values = converted.data();
  }
  return from_bytes(device, {static_cast<const std::byte*>(values), count * size_of(dtype)}, shape,
                    dtype, at);
}

Tensor Tensor::from_bytes(Device device, std::span<const std::byte> bytes, const Shape& shape,
                          DType dtype, Location at) {
  if (const size_t needed = checked_size(shape, at) * size_of(dtype); bytes.size() != needed)
    fail(at, "the shape {} of {} has {} bytes, but {} are given", shape_text(shape), dtype, needed,
         bytes.size());
  Tensor tensor = empty(device, shape, dtype, at);
  if (!bytes.empty()) Access::backend(device).copy(tensor.data_, bytes.data(), bytes.size());
  return tensor;
}

void Tensor::download(void* values, DType to) const {
  runtime::check_has_memory(*this, {});
  if (memory_ == Memory::pinned) runtime::synchronize_gpus();
  detail::Backend& backend = Access::backend(device_);
  const int64_t element_bytes = size_of(dtype_);
  if (size() == 0) return backend.synchronize(std::nullopt);
  const Tensor result(Device::cpu(), values, shape_, runtime::row_major_strides(shape_, {}), to);
  if (runtime::have_one_form(result, *this))
    return backend.copy(values, data_, size() * element_bytes);
  const auto [first, end] = runtime::span_of(*this);
  std::vector<std::byte> span((end - first) * element_bytes);
  backend.copy(span.data(), static_cast<std::byte*>(data_) + first * element_bytes, span.size());
  result.copy_from({Device::cpu(), span.data() - first * element_bytes, shape_, strides_, dtype_},
                   Device::cpu().stream());
}

int64_t Tensor::shape(int axis, Location at) const {
  return shape_[checked_axis(axis, rank(), at)];
}

int64_t Tensor::size() const {
  return std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies<>());
}

} // namespace tilejit
