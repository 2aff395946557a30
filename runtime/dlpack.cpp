// DLPack's ABI is restated here: the header that Debian and Ubuntu have, 0.6, is older than its
// versioned tensors, and than bool and fp8.
#include "tilejit/dlpack.h"

#include "backend.h"

namespace tilejit {
namespace {

enum class Place : std::int32_t { cpu = 1, cuda = 2, pinned = 3, managed = 13 };

struct Element {
  std::uint8_t code, bits;
  std::uint16_t lanes = 1;
  bool operator==(const Element&) const = default;
};

struct Array {
  void* data;
  Place place;
  std::int32_t index, rank;
  Element element;
  const int64_t *shape, *strides; ///< null strides mean row-major
  uint64_t byte_offset;
};

struct Unversioned {
  Array array;
  void* context;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr uint64_t read_only = 1;
  uint32_t major = 1, minor = 1;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Array array;
};

Element element_of(DType dtype) {
  const auto bits = static_cast<std::uint8_t>(8 * size_of(dtype));
  switch (dtype) {
  case bool_: return {6, bits};
  case bf16: return {4, bits};
  case f8e4m3: return {10, bits};
  case f8e5m2: return {12, bits};
  default: return {std::uint8_t(ir::is_float(dtype) ? 2 : !ir::is_signed(dtype)), bits};
  }
}

DType dtype_of(Element element, Location at) {
  // Downwards, to meet f32 before tf32.
  for (int i = static_cast<int>(f64); i >= 0; --i)
    if (element_of(static_cast<DType>(i)) == element) return static_cast<DType>(i);
  fail(at, "tilejit has no type for DLPack's code {} with {} bits and {} lanes; convert the tensor",
       element.code, element.bits, element.lanes);
}

Device device_of(const Array& array, Location at) {
  if (array.place == Place::cpu || array.place == Place::pinned) return Device::cpu();
  if (array.place == Place::cuda || array.place == Place::managed) return Device::cuda(array.index);
  fail(at, "the DLPack tensor is on a device of type {}; move it to the CPU or a CUDA GPU",
       static_cast<int>(array.place));
}

template <class Managed> Tensor adopt(Managed* managed, Location at) {
  if (!managed) fail(at, "the DLPack tensor is null");
  if constexpr (std::is_same_v<Managed, Versioned>)
    if (managed->major != 1)
      fail(at, "the DLPack tensor has version {}.{}; ask its producer for version 1",
           managed->major, managed->minor);
  const Array& array = managed->array;
  if (array.rank < 0 || array.rank > limits::rank)
    fail(at, "a tensor has at most {} axes, not {}", limits::rank, array.rank);
  const Shape shape(array.shape, array.shape + array.rank);
  Tensor tensor = Tensor::wrap(device_of(array, at),
                               static_cast<std::byte*>(array.data) + array.byte_offset, shape,
                               array.strides ? Shape(array.strides, array.strides + array.rank)
                                             : runtime::row_major_strides(shape, at),
                               dtype_of(array.element, at), at);
  const std::shared_ptr<Managed> owner(managed, [](Managed* finished) {
    if (finished->deleter) finished->deleter(finished);
  });
  detail::Access::move(tensor, tensor.device(), tensor.data(), owner);
  if (array.place == Place::pinned) detail::Access::make_pinned(tensor);
  if constexpr (std::is_same_v<Managed, Versioned>)
    if (managed->flags & Versioned::read_only) detail::Access::make_read_only(tensor);
  return tensor;
}

template <class Managed> Managed* lend(const Tensor& given, Location at) {
  runtime::check_has_memory(given, at);
  struct Loan {
    Tensor tensor;
    Managed managed = {};
  };
  auto* loan = new Loan{given};
  const Tensor& tensor = loan->tensor;
  loan->managed.array = {tensor.data(),
                         tensor.device().is_gpu() ? Place::cuda
                                                  : Place::cpu, // few consumers take pinned
                         detail::Access::backend(tensor.device()).index(),
                         tensor.rank(),
                         element_of(tensor.dtype()),
                         tensor.shape().data(),
                         tensor.strides().data(),
                         0};
  loan->managed.context = loan;
  loan->managed.deleter = [](Managed* managed) { delete static_cast<Loan*>(managed->context); };
  return &loan->managed;
}

} // namespace

Tensor from_dlpack(DLManagedTensor* managed, Location at) {
  return adopt(reinterpret_cast<Unversioned*>(managed), at);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed, Location at) {
  return adopt(reinterpret_cast<Versioned*>(managed), at);
}

DLManagedTensor* to_dlpack(const Tensor& tensor, Location at) {
  if (detail::Access::is_read_only(tensor))
    fail(at,
         "the tensor is read-only, which a DLManagedTensor cannot say; use to_dlpack_versioned");
  return reinterpret_cast<DLManagedTensor*>(lend<Unversioned>(tensor, at));
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  auto* managed = lend<Versioned>(tensor, {});
  if (detail::Access::is_read_only(tensor)) managed->flags = Versioned::read_only;
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
}

} // namespace tilejit
