// GPUs, through the driver.
#pragma once

#include "backend.h"

namespace tilejit::runtime {

int gpu_count();
std::string why_no_gpu();
detail::Backend& cuda_backend(int index);

} // namespace tilejit::runtime
