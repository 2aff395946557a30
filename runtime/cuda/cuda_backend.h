// GPUs, through the driver.
#pragma once

#include "backend.h"

namespace tilejit::runtime {

int gpu_count();
std::string why_no_gpu();
detail::Backend& cuda_backend(int index);
/// Whether one of this machine's GPUs is of this kind. Opens none.
bool has_gpu(const std::string& arch);

/// Page-locked host memory that every GPU reaches. There must be a GPU.
std::shared_ptr<void> allocate_pinned(size_t bytes, Location at);
/// Waits for each GPU that has been opened, since any of them may be using pinned memory.
void synchronize_gpus();

} // namespace tilejit::runtime
