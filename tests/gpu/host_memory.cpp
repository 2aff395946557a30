// Memory of the host that a GPU can reach serves as any tensor does, by every kind of copy.
#include "support/driver.h"
#include "support/references.h"
#include "tilejit/kernels.h"

namespace {

using namespace test;

template <class... Args> CUresult call_driver(const char* name, Args... args) {
  return reinterpret_cast<CUresult (*)(Args...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(
      args...);
}

const tj::Shape shape = {256, 256};
constexpr size_t bytes = size_t{3} * 256 * 256 * 2;

/// `three` is three f16 matrices.
void check_product_in(const Tensor& three) {
  const Tensor a = three.select(0, 0), b = three.select(0, 1), out = three.select(0, 2);
  // By TMA where there is one, by cp.async, and by plain loads.
  for (const int max_sm : {0, 80, 75}) {
    a.copy_from(random(shape, tj::f16), stream());
    b.copy_from(random(shape, tj::f16), stream());
    out.copy_from(poisoned(shape, tj::f16), stream());
    tj::kernels::matmul(a, b, out).with({.max_sm = max_sm}).launch(stream());
    CHECK_VALUES(out, product(a, b), 4e-3);
  }
}

Tensor wrapped(void* memory) {
  return Tensor::wrap(device(), memory, {3, 256, 256}, {65536, 256, 1}, tj::f16);
}

TEST_CASE("a product in pinned memory") {
  check_product_in(Tensor::pinned({3, 256, 256}, tj::f16));
}

TEST_CASE("a product in memory that the caller has mapped") {
  const auto context = on_gpu(0);
  const std::unique_ptr<void, void (*)(void*)> memory(std::aligned_alloc(65536, bytes), std::free);
  REQUIRE(call_driver("cuMemHostRegister_v2", memory.get(), bytes,
                      unsigned{CU_MEMHOSTREGISTER_DEVICEMAP}) == CUDA_SUCCESS);
  CUdeviceptr mapped = 0;
  REQUIRE(call_driver("cuMemHostGetDevicePointer_v2", &mapped, memory.get(), 0U) == CUDA_SUCCESS);
  check_product_in(wrapped(std::bit_cast<void*>(mapped)));
  call_driver("cuMemHostUnregister", memory.get());
}

TEST_CASE("a product in managed memory") {
  const auto context = on_gpu(0);
  CUdeviceptr managed = 0;
  REQUIRE(call_driver("cuMemAllocManaged", &managed, bytes, unsigned{CU_MEM_ATTACH_GLOBAL}) ==
          CUDA_SUCCESS);
  check_product_in(wrapped(std::bit_cast<void*>(managed)));
  tj::runtime::Driver::get().MemFree(managed);
}

} // namespace
