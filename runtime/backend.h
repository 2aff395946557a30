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

/// Backends live until the process ends.
class Backend {
public:
  virtual ~Backend() = default;

  virtual bool is_gpu() const { return false; }
  /// Its number among the GPUs.
  virtual int index() const { return 0; }
  virtual std::string name() const = 0;
  virtual std::string arch() const = 0;
  virtual std::vector<Device::Attribute> attributes() const { return {}; }

  virtual std::shared_ptr<void> allocate(size_t bytes, Location at) = 0;
  /// Memory for the work that `use` puts on `stream`, which may still be running on return.
  virtual void lend(void* /*stream*/, size_t bytes, Location at, function_ref<void(void*)> use) {
    use(allocate(bytes, at).get());
  }
  /// Throws unless kernels on this device can reach `pointer`.
  virtual void check_pointer(const void* /*pointer*/, Location /*at*/) {}
  /// Both wait for all earlier work, and are complete when they return.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void clear(void* to, size_t bytes) = 0;

  virtual std::shared_ptr<void> new_stream() { return nullptr; }
  /// Waits for one stream, or for all.
  virtual void synchronize(std::optional<void*> /*stream*/) {}
  virtual double time(const Stream& stream, const std::function<void(const Stream&)>& enqueue);

  virtual std::unique_ptr<Executable> prepare(std::shared_ptr<runtime::Variant> variant) = 0;
};

} // namespace tilejit::detail
