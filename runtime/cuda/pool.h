// Memory that is taken and given back in stream order, so that neither waits for the GPU and a
// graph that captures temporaries owns its own.
#pragma once

#include "cuda/gpu.h"

namespace tilejit::runtime {

/// Its calls need a context.
class Pool {
public:
  explicit Pool(const Gpu& gpu) : gpu_(gpu) {}
  void* take(void* stream, size_t bytes, Location at);
  void give_back(void* stream, void* memory) const;

private:
  CUmemoryPool created(Location at);

  const Gpu& gpu_;
  std::mutex mutex_;
  CUmemoryPool pool_ = nullptr;
};

} // namespace tilejit::runtime
