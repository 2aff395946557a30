// A device that runs the emitted CUDA text on the host, under several orders of threads.
#pragma once

#include "tilejit/device.h"

namespace simulated {

using Edit = std::function<std::string(std::string)>;

/// `edit` changes each kernel's text before it is compiled, to show that a fault gets caught.
tilejit::Device host_device(const std::string& arch = "sm_90a", Edit edit = {});

} // namespace simulated
