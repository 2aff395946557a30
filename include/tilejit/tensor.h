// Strided arrays in a device's memory.
#pragma once

#include "tilejit/device.h"
#include "tilejit/dtype.h"

#include <span>

#pragma GCC visibility push(default)
namespace tilejit {

/// A handle: copies and views share memory, which lives as long as any of them.
class Tensor {
public:
  /// Row-major and uninitialised.
  static Tensor empty(Device device, const Shape& shape, DType dtype,
                      Location at = Location::here());
  static Tensor zeros(Device device, const Shape& shape, DType dtype,
                      Location at = Location::here());
  /// These two take their memory in stream order, and give it back on the same stream. Neither
  /// step waits for the device.
  static Tensor empty(const Stream& stream, const Shape& shape, DType dtype,
                      Location at = Location::here());
  static Tensor zeros(const Stream& stream, const Shape& shape, DType dtype,
                      Location at = Location::here());
  /// On `Device::cpu()`, uninitialised, in page-locked memory that every GPU can use too.
  static Tensor pinned(const Shape& shape, DType dtype, Location at = Location::here());
  /// Row-major `values`, converted as `astype` converts.
  template <detail::Number T>
  static Tensor from_host(Device device, const std::vector<T>& values, const Shape& shape,
                          DType dtype = detail::dtype_of<T>(), Location at = Location::here()) {
    if constexpr (std::is_same_v<T, Stored<T>>)
      return upload(device, values.data(), values.size(), detail::dtype_of<T>(), shape, dtype, at);
    else
      return from_host(device, std::vector<Stored<T>>(values.begin(), values.end()), shape, dtype,
                       at);
  }
  /// Row-major elements that are already of this type, such as the bf16 weights in a file.
  static Tensor from_bytes(Device device, std::span<const std::byte> bytes, const Shape& shape,
                           DType dtype, Location at = Location::here());
  /// Adopts the caller's memory, and never frees it. Strides count elements.
  static Tensor wrap(Device device, void* pointer, const Shape& shape, const Shape& strides,
                     DType dtype, Location at = Location::here());

  /// Waits for the device, then gives the elements in row-major order, converted.
  template <detail::Number T> std::vector<T> to_host() const {
    std::vector<Stored<T>> values(static_cast<std::size_t>(size()));
    download(values.data(), std::is_same_v<T, bool> ? bool_ : detail::dtype_of<Stored<T>>());
    if constexpr (std::is_same_v<T, Stored<T>>)
      return values;
    else
      return {values.begin(), values.end()};
  }

  /// Enqueues a copy of `source`, which has this shape, converted as `astype` converts. Either
  /// tensor may be on the host.
  void copy_from(const Tensor& source, const Stream& stream, Location at = Location::here()) const;

  /// Elements start, start + step, ... short of `stop`. `slice(0, n - 1, -1, -1)` reverses.
  Tensor slice(int axis, std::int64_t start, std::int64_t stop, std::int64_t step = 1,
               Location at = Location::here()) const;
  /// Axis i of the result is axis axes[i] of this tensor.
  Tensor permute(const std::vector<int>& axes, Location at = Location::here()) const;
  /// Position `index` along `axis`, without that axis.
  Tensor select(int axis, std::int64_t index, Location at = Location::here()) const;
  /// The same elements in row-major order. One extent may be -1. It never copies: strides that
  /// cannot give this shape are an error.
  Tensor reshape(const Shape& shape, Location at = Location::here()) const;
  /// The same bytes as another type. If the sizes differ, so does the extent of the last axis.
  Tensor view(DType dtype, Location at = Location::here()) const;

  Device device() const { return device_; }
  DType dtype() const { return dtype_; }
  void* data() const { return data_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  const Shape& shape() const { return shape_; }
  std::int64_t shape(int axis, Location at = Location::here()) const;
  const Shape& strides() const { return strides_; }
  /// The number of elements.
  std::int64_t size() const;

private:
  friend detail::Access;
  // vector<bool> has no array inside, and long double has no DType.
  template <class T>
  using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t,
                                    std::conditional_t<std::is_same_v<T, long double>, double, T>>;

  enum class Memory : std::uint8_t { plain, pinned, temporary };

  Tensor(Device device, void* data, Shape shape, Shape strides, DType dtype);
  static Tensor upload(Device device, const void* values, std::size_t count, DType from,
                       const Shape& shape, DType dtype, Location at);
  void download(void* values, DType to) const;

  Device device_;
  void* data_;
  Shape shape_, strides_;
  DType dtype_;
  bool is_read_only_ = false;
  Memory memory_ = Memory::plain;
  std::shared_ptr<void> owner_; ///< null only if there are no elements, or after a move
};

} // namespace tilejit
#pragma GCC visibility pop
