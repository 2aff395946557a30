// Where kernels run: a GPU, or the CPU interpreter.
#pragma once

#include "tilejit/error.h"

#include <functional>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace tilejit {
namespace detail {
struct Access;
class Backend;

/// What a handle holds. A move copies it, so that the handle left behind still works.
template <class T> struct Shared : std::shared_ptr<T> {
  Shared(std::shared_ptr<T> pointer = {}) noexcept : std::shared_ptr<T>(std::move(pointer)) {}
  Shared(const Shared&) = default;
  Shared& operator=(const Shared&) = default;
};

} // namespace detail

class Stream;

/// A handle, cheap to copy and valid until the process ends.
class Device {
public:
  /// What TILEJIT_DEVICE names; else GPU 0; else the interpreter, with a notice on stderr.
  static Device best();
  static Device cuda(int index);
  static Device cpu();
  /// The number of GPUs; 0 without a driver.
  static int cuda_count();

  bool is_gpu() const;
  std::string name() const;
  /// The target that kernels are compiled for, such as "sm_90a".
  std::string arch() const;

  struct Attribute {
    std::string name;
    int value;
  };
  /// Every attribute that the driver reports, named as in the CUDA runtime. The interpreter has
  /// the SMs and the shared memory of a typical GPU of its `arch`.
  std::vector<Attribute> attributes() const;

  /// The default stream.
  Stream stream() const;
  /// A stream that runs concurrently with all others.
  Stream new_stream() const;
  /// Waits for all streams.
  void synchronize() const;

  /// The median seconds that the GPU takes for what `enqueue` launches, by replaying a CUDA graph.
  /// `enqueue` is called twice: to compile and warm up, then to record.
  double time(const std::function<void(const Stream&)>& enqueue) const;

  friend bool operator==(Device a, Device b) { return a.backend_ == b.backend_; }

private:
  friend detail::Access;
  explicit Device(detail::Backend& backend) : backend_(&backend) {}
  detail::Backend* backend_;
};

/// A point in a stream's work, from `Stream::record`.
class Event {
public:
  /// Whether all the work before it has ended.
  bool is_done() const;
  void synchronize() const;
  /// Waits for both events, which must be of one device.
  double seconds_since(const Event& start, Location at = Location::here()) const;

private:
  friend Stream;
  Event(Device device, std::shared_ptr<void> handle)
      : device_(device), handle_(std::move(handle)) {}
  Device device_;
  detail::Shared<void> handle_;
};

class Stream {
public:
  /// Adopts the caller's CUstream or cudaStream_t, and never destroys it.
  static Stream wrap(Device device, void* stream) { return {device, stream, nullptr}; }

  Device device() const { return device_; }
  void* handle() const { return handle_; }
  void synchronize() const;

  Event record() const;
  /// Holds back this stream's later work until `event`, which may be of any device, is done.
  void wait(const Event& event) const;

private:
  friend Device;
  Stream(Device device, void* handle, std::shared_ptr<void> owner)
      : device_(device), handle_(handle), owner_(std::move(owner)) {}
  Device device_;
  void* handle_;
  detail::Shared<void> owner_;
};

} // namespace tilejit
#pragma GCC visibility pop
