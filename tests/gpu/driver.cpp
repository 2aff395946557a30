// What only a real GPU can show.
#include "support/driver.h"
#include "support/references.h"
#include "tilejit/kernels.h"

#include <malloc.h>
#include <unistd.h>

#include <thread>

namespace {

using namespace test;
using tj::runtime::Driver;

tj::Kernel adding(int amount) {
  return {"add", [=](View x) { tj::store(x, {0}, tj::load(x, {0}, {64}) + amount); }};
}

TEST_CASE("a launch from a new thread works, and leaves its context as it was") {
  const Tensor x = counting({2});
  const tj::Kernel kernel = adding(1);
  kernel.launch(stream(), {1}, x);
  std::thread([&] {
    kernel.launch(stream(), {1}, x);
    CHECK(current_context() == nullptr);
  }).join();
  CHECK_VALUES(x, {2, 3});
}

TEST_CASE("a first launch may come during graph capture, on the caller's stream") {
  const Driver& cuda = Driver::get();
  const Tensor x = counting({2});
  const auto context = on_gpu(0);
  auto* const primary = current_context();
  CUstream own = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec ready = nullptr;
  cuda.StreamCreate(&own, CU_STREAM_NON_BLOCKING);
  cuda.StreamBeginCapture(own, CU_STREAM_CAPTURE_MODE_GLOBAL);
  adding(77).launch(tj::Stream::wrap(device(), own), {1}, x);
  REQUIRE(cuda.StreamEndCapture(own, &graph) == CUDA_SUCCESS);
  CHECK_VALUES(x, {0, 1});
  cuda.GraphInstantiateWithFlags(&ready, graph, 0);
  for (int replay = 0; replay < 2; ++replay) cuda.GraphLaunch(ready, own);
  CHECK_VALUES(x, {154, 155});
  CHECK(current_context() == primary);
}

TEST_CASE("a call with temporaries may be captured, and its graph outlives it") {
  const Driver& cuda = Driver::get();
  const Tensor a = matrix(70, 1001, tj::f16), b = matrix(1001, 90, tj::f16),
               out = poisoned({70, 90});
  const auto context = on_gpu(0);
  const tj::Stream own = device().new_stream();
  auto* const handle = static_cast<CUstream>(own.handle());
  CUgraph graph = nullptr;
  CUgraphExec ready = nullptr;
  cuda.StreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
  tj::kernels::matmul(a, b, out, {64, 64, 64, 4}).launch(own);
  REQUIRE(cuda.StreamEndCapture(handle, &graph) == CUDA_SUCCESS);
  cuda.GraphInstantiateWithFlags(&ready, graph, 0);
  for (int replay = 0; replay < 2; ++replay) cuda.GraphLaunch(ready, handle);
  CHECK_VALUES(out, product(a, b), 1e-4);
}

TEST_CASE("a graph keeps its tensors and temporaries, and may be launched inside a capture") {
  const Tensor a = matrix(70, 1001, tj::f16), b = matrix(1001, 90, tj::f16),
               out = poisoned({70, 90});
  const tj::Graph graph = tj::kernels::matmul(a, b, out, {64, 64, 64, 4}).capture(device());
  for (int replay = 0; replay < 3; ++replay) {
    a.copy_from(matrix(70, 1001, tj::f16), stream());
    graph.launch(stream());
    CHECK_VALUES(out, product(a, b), 1e-4);
  }
  CHECK(device().time([&](const tj::Stream& timed) { graph.launch(timed); }) > 0);
}

TEST_CASE("the kernels of a graph overlap, and give the bits that they do one by one") {
  const Tensor w = random({512, 512}, tj::f16, -0.1, 0.1), gains = random({512}, tj::f16);
  for (const int64_t rows : {1, 40, 3000}) {
    const Tensor start = random({rows, 512}, tj::f16), x = poisoned({rows, 512}, tj::f16),
                 y = poisoned({rows, 512}, tj::f16);
    tj::Call chain = tj::kernels::copy(start, x);
    for (int layer = 0; layer < 20; ++layer)
      chain = chain.followed_by(tj::kernels::matmul(x, w, y))
                  .followed_by(tj::kernels::add(y, start, y))
                  .followed_by(tj::kernels::rms_norm(y, gains, x));
    chain.launch(stream());
    const Numbers expected = numbers(x);
    const tj::Graph graph = chain.capture(device());
    for (int replay = 0; replay < 3; ++replay) {
      x.copy_from(poisoned(x.shape(), tj::f16), stream());
      graph.launch(stream());
      CHECK_VALUES(x, expected);
    }
  }
}

TEST_CASE("a kernel writes pinned memory, and to_host waits for it") {
  const Tensor x = Tensor::pinned({2}, tj::f32);
  const tj::Stream own = device().new_stream();
  x.copy_from(counting({2}), own);
  const tj::Kernel kernel = adding(1);
  for (int i = 0; i < 1000; ++i) kernel.launch(own, {1}, x);
  CHECK_VALUES(x, {1000, 1001});
}

TEST_CASE("a context that the caller created is used, and left current") {
  const Driver& cuda = Driver::get();
  const auto create = reinterpret_cast<CUresult (*)(CUcontext*, unsigned, CUdevice)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxCreate_v2"));
  const tj::Kernel kernel = adding(5);
  kernel.launch(stream(), {1}, counting({2}));
  CUcontext own = nullptr;
  REQUIRE(create(&own, 0, 0) == CUDA_SUCCESS);
  {
    const Tensor x = counting({2}), a = matrix(200, 1001, tj::f16), out = poisoned({200, 200});
    const tj::Stream its_stream = device().new_stream();
    kernel.launch(its_stream, {1}, x);
    tj::kernels::matmul(a, a.permute({1, 0}), out).launch(its_stream);
    CHECK_VALUES(x, {5, 6});
    CHECK_VALUES(out, product(a, a.permute({1, 0})), 1e-4);
  }
  CHECK(current_context() == own);
  cuda.CtxPopCurrent(&own);
}

TEST_CASE("a million launches all run, and leak nothing") {
  const Tensor x = counting({2});
  const tj::Kernel kernel = adding(1);
  const auto heap_after = [&](int launches) {
    for (int i = 0; i < launches; ++i) kernel.launch(stream(), {1}, x);
    device().synchronize();
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const size_t warm = heap_after(10'000);
  CHECK(heap_after(1'000'000) <= warm + 65536);
  CHECK_VALUES(x, {1'010'000, 1'010'001});
}

TEST_CASE("running out of memory leaves the GPU usable") {
  check_error("free some tensors", [] { Tensor::empty(device(), {int64_t{1} << 42}, tj::f32); });
  const Tensor x = counting({2});
  adding(1).launch(stream(), {1}, x);
  CHECK_VALUES(x, {1, 2});
}

TEST_CASE("memory of another device is refused") {
  std::vector<float> host(4);
  const auto attributes = device().attributes();
  if (llvm::none_of(attributes,
                    [](const auto& a) { return a.name == "PageableMemoryAccess" && a.value; }))
    check_error("this is a host pointer",
                [&] { Tensor::wrap(device(), host.data(), {4}, {1}, tj::f32); });
  check_error("is on the CPU interpreter, but the stream is on", [] {
    adding(1).launch(stream(), {1}, Tensor::zeros(tj::Device::cpu(), {4}, tj::f32));
  });
}

TEST_CASE("all 2^32 blocks of a 16384 x 16384 x 16 grid run") {
  const Tensor marks = Tensor::zeros(device(), {16, 16384, 16384}, tj::u8),
               total = Tensor::zeros(device(), {1}, tj::i64);
  run(
      {16384, 16384, 16},
      [](View marks) {
        const tj::Tiles own = {tj::bid(2), tj::bid(1), tj::bid(0)};
        tj::store(marks, own, tj::load(marks, own, {}) + 1);
      },
      marks);
  run(
      {16384, 16},
      [](View marks, View total) {
        tj::atomic_add(total, {0},
                       tj::sum(tj::load(marks, {tj::bid(1), tj::bid(0), 0}, {1, 1, 16384}) == 1));
      },
      marks, total);
  CHECK_VALUES(total, {0x1p32});
}

// A failed assertion ends the process's use of the GPU, so it runs in a child.
TEST_CASE("child: a failing assertion" * doctest::skip()) {
  run({2}, [] { tj::assert_(tj::bid(0) < 1, "100% \"wrong\""); });
  device().synchronize();
}

// For programs/test_interop.py, which runs it under compute-sanitizer.
TEST_CASE("child: a stray store" * doctest::skip()) {
  const Tensor small = counting({4});
  const auto body = [](View x) {
    tj::store(x, {0}, tj::ones({1024}, tj::f32)); // the stray store
  };
  run({1}, body, Tensor::wrap(device(), small.data(), {1024}, {1}, tj::f32));
  device().synchronize();
}

TEST_CASE("a failing assertion names its line") {
  const Outcome child = run_shell(
      fmt::format("/proc/{}/exe --device=gpu --no-skip '--test-case=child: a failing*'", getpid()));
  CHECK(child.status != 0);
  CHECK_CONTAINS(child.errors, "driver.cpp:");
  CHECK_CONTAINS(child.errors, "100% \"wrong\"");
  CHECK_CONTAINS(child.output, "CUDA_ERROR_ASSERT");
}

} // namespace
