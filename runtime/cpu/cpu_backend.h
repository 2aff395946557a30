// The device that is always there: host memory, and the interpreter.
#pragma once

#include "backend.h"

namespace tilejit::runtime {

class CpuBackend : public detail::Backend {
public:
  std::string name() const override { return "the CPU interpreter"; }
  /// The target that dumps show: TILEJIT_ARCH, or sm_90a.
  std::string arch() const override;
  std::vector<Device::Attribute> attributes() const override;
  std::shared_ptr<void> allocate(size_t bytes, Location at) override;
  void copy(void* to, const void* from, size_t bytes) override;
  void fill_on(void* stream, void* to, std::uint8_t byte, size_t bytes) override;
  std::shared_ptr<void> record(void* stream) override;
  double seconds_between(void* start, void* stop) override;
  std::unique_ptr<detail::Executable> prepare(std::shared_ptr<Variant> variant) override;
};

} // namespace tilejit::runtime
