// Memory for temporaries, taken and given back in stream order, so that neither waits for the GPU
// and a graph that captures them owns its own.
#pragma once

#include "cuda/gpu.h"

namespace tilejit::runtime {

class Pool {
public:
  explicit Pool(const Gpu& gpu) : gpu_(gpu) {}
  void lend(CUstream stream, size_t bytes, Location at, function_ref<void(void*)> use);

private:
  CUmemoryPool created(Location at);

  const Gpu& gpu_;
  std::mutex mutex_;
  CUmemoryPool pool_ = nullptr;
};

} // namespace tilejit::runtime
