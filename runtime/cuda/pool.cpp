#include "cuda/pool.h"

namespace tilejit::runtime {

/// The default pool is the caller's to configure, and empties at each wait unless they do.
CUmemoryPool Pool::created(Location at) {
  const std::lock_guard lock(mutex_);
  if (pool_) return pool_;
  const Driver& driver = gpu_.driver;
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_.device};
  driver.check(driver.MemPoolCreate(&pool_, &properties), "creating a memory pool", at);
  cuuint64_t bytes_kept = 256 << 20;
  driver.MemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes_kept);
  return pool_;
}

void* Pool::take(void* stream, size_t bytes, Location at) {
  const Driver& driver = gpu_.driver;
  const CaptureGuard guard(driver);
  CUdeviceptr address = 0;
  driver.check(
      driver.MemAllocFromPoolAsync(&address, bytes, created(at), static_cast<CUstream>(stream)),
      "allocating in stream order", at);
  return std::bit_cast<void*>(address);
}

void Pool::give_back(void* stream, void* memory) const {
  const CaptureGuard guard(gpu_.driver);
  gpu_.driver.MemFreeAsync(std::bit_cast<CUdeviceptr>(memory), static_cast<CUstream>(stream));
}

} // namespace tilejit::runtime
