// What a Device stands for: memory, streams, and a way to run variants.
#pragma once

#include "arguments.h"
#include "variant.h"

namespace tilejit::detail {

/// A variant, ready to run on one device.
class Executable {
public:
  virtual ~Executable() = default;
  virtual void launch(void* stream, const runtime::Launch& launch) = 0;
};

/// Enqueues a recorded graph on the stream that it is given.
using Replay = std::function<void(void*)>;

/// Backends live until the process ends. The defaults suit one that has done its work on return.
class Backend {
public:
  virtual ~Backend() = default;

  virtual bool is_gpu() const { return false; }
  /// Its number among the GPUs.
  virtual int index() const { return 0; }
  virtual std::string name() const = 0;
  virtual std::string arch() const = 0;
  /// 0 for those of a typical card.
  virtual int sms() const { return 0; }
  virtual std::vector<Device::Attribute> attributes() const { return {}; }

  virtual std::shared_ptr<void> allocate(size_t bytes, Location at) = 0;
  /// Taken, and later given back, in the order of `stream`.
  virtual std::shared_ptr<void> allocate_on(const Stream& /*stream*/, size_t bytes, Location at) {
    return allocate(bytes, at);
  }
  /// Memory for the work that `use` puts on `stream`, which may still be running on return.
  virtual void lend(void* /*stream*/, size_t bytes, Location at, function_ref<void(void*)> use) {
    use(allocate(bytes, at).get());
  }
  /// Throws unless kernels on this device can reach `pointer`.
  virtual void check_pointer(const void* /*pointer*/, Location /*at*/) {}
  /// Waits for all earlier work, and is complete when it returns.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void copy_on(void* /*stream*/, void* to, const void* from, size_t bytes) {
    copy(to, from, bytes);
  }
  virtual void fill_on(void* stream, void* to, std::uint8_t byte, size_t bytes) = 0;

  virtual std::shared_ptr<void> new_stream() { return nullptr; }
  /// Waits for one stream, or for all.
  virtual void synchronize(std::optional<void*> /*stream*/) {}

  virtual std::shared_ptr<void> record(void* stream) = 0;
  virtual bool is_done(void* /*event*/) { return true; }
  /// Holds back a stream, or else the caller.
  virtual void wait(std::optional<void*> /*stream*/, void* /*event*/) {}
  virtual double seconds_between(void* start, void* stop) = 0;

  virtual bool is_capturing(void* /*stream*/) { return false; }
  /// Whether a kernel in a graph can start before the one before it has ended.
  virtual bool has_dependent_launch() const { return false; }
  /// Empty on a device without graphs.
  virtual Replay capture(const Stream& /*stream*/, function_ref<void(const Stream&)> /*enqueue*/) {
    return nullptr;
  }
  virtual double time(const Stream& stream, const std::function<void(const Stream&)>& enqueue);

  virtual std::unique_ptr<Executable> prepare(std::shared_ptr<runtime::Variant> variant) = 0;
};

/// What memory starts as on the interpreter: NaN in every float type, and -1 in an integer.
constexpr std::uint8_t poison_byte = 0xff;

} // namespace tilejit::detail
