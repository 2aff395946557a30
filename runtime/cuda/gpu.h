// What the parts of the CUDA backend share.
#pragma once

#include "backend.h"
#include "cuda/driver.h"

namespace tilejit::runtime {

struct Gpu {
  const Driver& driver;
  CUdevice device = 0;
  CUcontext primary = nullptr;

  ContextScope enter() const { return {driver, device, primary}; }
  /// "sm_90a" or the like. Needs no context.
  std::string arch() const {
    const int sm = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                   attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    return fmt::format("sm_{}{}", sm, sm == 90 ? "a" : "");
  }
  int attribute(CUdevice_attribute which) const {
    int value = 0;
    driver.check(driver.DeviceGetAttribute(&value, which, device), "reading a device attribute");
    return value;
  }
};

/// Older drivers cannot put one in a graph.
bool allows_dependent_launch();

std::unique_ptr<detail::Executable> load_kernel(const Gpu& gpu, std::shared_ptr<Variant> variant);
/// Records what `enqueue` puts on `stream`, and runs none of it.
detail::Replay capture_graph(const Gpu& gpu, const Stream& stream,
                             function_ref<void(const Stream&)> enqueue);
double time_graph(const Gpu& gpu, const Stream& stream,
                  const std::function<void(const Stream&)>& enqueue);

} // namespace tilejit::runtime
