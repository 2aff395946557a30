#include "cuda/pool.h"

#include <llvm/ADT/ScopeExit.h>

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

void Pool::lend(CUstream stream, size_t bytes, Location at, function_ref<void(void*)> use) {
  const Driver& driver = gpu_.driver;
  const ContextScope scope = gpu_.enter();
  const CaptureGuard guard(driver);
  CUdeviceptr address = 0;
  driver.check(driver.MemAllocFromPoolAsync(&address, bytes, created(at), stream),
               "allocating a temporary", at);
  const auto give_back = llvm::make_scope_exit([&] { driver.MemFreeAsync(address, stream); });
  use(std::bit_cast<void*>(address));
}

} // namespace tilejit::runtime
