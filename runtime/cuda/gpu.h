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
  int attribute(CUdevice_attribute which) const {
    int value = 0;
    driver.check(driver.DeviceGetAttribute(&value, which, device), "reading a device attribute");
    return value;
  }
};

std::unique_ptr<detail::Executable> load_kernel(const Gpu& gpu, std::shared_ptr<Variant> variant);
double time_graph(const Gpu& gpu, const Stream& stream,
                  const std::function<void(const Stream&)>& enqueue);

} // namespace tilejit::runtime
