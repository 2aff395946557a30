// What the library asks of a driver, with several GPUs and threads, and when things go wrong.
#include "support/driver.h"
#include "support/testing.h"
#include "tilejit/kernels.h"

#include <thread>

// Sanitizers bring their own malloc.
#ifndef TILEJIT_SANITIZED
namespace {
thread_local long malloc_calls = 0;
}
extern "C" void* __libc_malloc(size_t bytes);
extern "C" __attribute__((visibility("default"))) void* malloc(size_t bytes) {
  ++malloc_calls;
  return __libc_malloc(bytes);
}
#endif

namespace {

using namespace test;

const tj::Kernel increment("increment", [](View x, tj::Scalar<float> by) {
  tj::store(x, {tj::bid(0)}, tj::load(x, {tj::bid(0)}, {1024}) + by);
});

#ifndef TILEJIT_SANITIZED
TEST_CASE("a million warm launches allocate nothing") {
  const auto square = [] { return Tensor::empty(device(), {128, 128}, tj::f16); };
  const tj::Call product = tj::kernels::matmul(square(), square(), square());
  const Tensor x = counting({8}), odd = x.slice(0, 1, 8);
  const tj::Stream own = device().new_stream();
  const auto launch_four = [&] {
    increment.launch(own, {1}, x, 1);
    increment.launch(own, {1}, x, 2.5);
    increment.launch(own, {1}, odd, 1);
    product.launch(own);
  };
  mock_function<void>("mock_stop_logging")();
  launch_four();
  const auto launches = mock_function<long>("mock_launches");
  const long launched = launches(), before = malloc_calls;
  for (int i = 0; i < 250'000; ++i) launch_four();
  const long calls = malloc_calls - before;
  CHECK(calls == 0);
  CHECK(launches() - launched == 1'000'000);
  const std::string proof(100, 'x');
  CHECK(malloc_calls > before);
}

long mallocs_when_warm(const std::function<void()>& launch) {
  mock_function<void>("mock_stop_logging")();
  launch();
  const long before = malloc_calls;
  for (int i = 0; i < 100; ++i) launch();
  return malloc_calls - before;
}

TEST_CASE("warm calls with temporaries allocate nothing") {
  const auto blank = [](const tj::Shape& shape) { return Tensor::empty(device(), shape, tj::f16); };
  const tj::Call repacked_and_split = tj::kernels::matmul(blank({1024, 1001}), blank({1001, 1023}),
                                                          blank({1024, 1023}), {64, 64, 64, 2});
  const tj::Call other(increment, {1}, tj::Temporary({8}, {1}, tj::f32), 1);
  const tj::Stream own = device().new_stream();
  const auto launches = mock_function<long>("mock_launches");
  const long launched = launches();
  CHECK(mallocs_when_warm([&] {
          other.launch(own);
          repacked_and_split.launch(own);
        }) == 0);
  CHECK(launches() - launched == 101 * 5);
}

TEST_CASE("pointing a call at other tensors, and replaying a graph, allocate nothing") {
  const Tensor x = counting({8}), y = counting({8});
  tj::Call call =
      tj::Call(increment, {1}, x, 1)
          .followed_by({increment, {1}, tj::Temporary::zeros(device(), {8}, tj::f32), 1});
  const tj::Graph graph = call.capture(device());
  CHECK(mallocs_when_warm([&] {
          call.rebind({{x, y}});
          call.launch(stream());
          call.rebind({{y, x}});
          graph.launch(stream());
        }) == 0);
}

template <size_t> using AnyView = View;

template <size_t... I> tj::Kernel clearing_each(std::index_sequence<I...>) {
  return {"wide", [](AnyView<I>... views) { (tj::store(views, {0, 0}, 0), ...); }};
}

TEST_CASE("a warm launch with the most arguments allocates nothing") {
  const tj::Kernel wide = clearing_each(std::make_index_sequence<64>());
  const Tensor x = counting({4, 4});
  const std::vector<tj::Argument> arguments(64, x);
  const tj::Stream own = device().new_stream();
  CHECK(mallocs_when_warm([&] { wide.launch_list(own, {1}, arguments); }) == 0);
}
#endif

TEST_CASE("threads launch one kernel on two GPUs, and keep their own contexts") {
  const tj::Kernel kernel("fresh", [](View x) { tj::store(x, {0}, 1); });
  const tj::Call shared(kernel, {1}, tj::Temporary({16}, {1}, tj::i32));
  std::vector<std::string> logs(8);
  std::vector<std::jthread> threads;
  threads.reserve(logs.size());
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&, i] {
      const tj::Device gpu = tj::Device::cuda(i % 2);
      const auto callers = on_gpu(i / 2 % 2);
      auto* const before = current_context();
      const Tensor x = Tensor::zeros(gpu, {16}, tj::i32);
      const tj::Stream own = gpu.new_stream();
      for (int n = 0; n < 1000; ++n) {
        kernel.launch(own, {1}, x.slice(0, n % 2, 16));
        shared.launch(own);
      }
      mock_log();
      kernel.launch(own, {1}, x);
      logs[i] = current_context() == before ? mock_log() : "the context changed";
    });
  threads.clear();
  for (int i = 0; i < 8; ++i) CHECK_CONTAINS(logs[i], fmt::format("launch on {}:", i % 2));
}

TEST_CASE("a caller's own context is used, not the primary one") {
  int own_context_on_gpu_0 = 0;
  const auto& driver = tj::runtime::Driver::get();
  CUcontext context = reinterpret_cast<CUcontext>(&own_context_on_gpu_0);
  CUstream own = nullptr;
  driver.CtxPushCurrent(context);
  driver.StreamCreate(&own, 0);
  CHECK_NOTHROW(increment.launch(tj::Stream::wrap(device(), own), {1}, counting({8}), 1));
  driver.StreamDestroy(own);
  driver.CtxPopCurrent(&context);
  CHECK(current_context() == nullptr);
}

TEST_CASE("each failure says what to do, and the library stays usable") {
  const Tensor x = counting({8}), far = Tensor::zeros(tj::Device::cuda(1), {8}, tj::f32);
  std::vector<float> host(8);
  check_error("free some tensors", [] { Tensor::empty(device(), {1 << 30}, tj::f32); });
  check_error("make the tensor on the stream's device",
              [&] { increment.launch(stream(), {1}, far, 1); });
  check_error("wrap it with its own device",
              [&] { Tensor::wrap(device(), far.data(), {8}, {1}, tj::f32); });
  check_error("copy it with Tensor::from_host",
              [&] { Tensor::wrap(device(), host.data(), {8}, {1}, tj::f32); });
  CHECK_CONTAINS(error_of([] { tj::Device::cuda(2); }), "this machine has 2");
  CHECK_CONTAINS(error_of([] { increment.launch(stream(), {1}, counting({2, 2}), 1); }), "rank");
  CHECK_CONTAINS(error_of([] { increment.launch(stream(), {1}, counting({2}, tj::i8), 1); }),
                 "astype");
  mock_log();
  increment.launch(stream(), {1}, x, 1);
  CHECK_CONTAINS(mock_log(), "launch on 0");
}

TEST_CASE("a call gives its temporaries back, even if a step fails") {
  const auto allocations = mock_function<long>("mock_allocations");
  const long before = allocations();
  const tj::Temporary between({8}, {1}, tj::f32);
  const tj::Call good(increment, {1}, between, 1), bad(increment, {1}, between);
  const tj::Call huge(increment, {1}, tj::Temporary({1 << 30}, {1}, tj::f32), 1);
  for (const int gpu : {0, 1}) {
    const tj::Stream own = tj::Device::cuda(gpu).stream();
    CHECK_CONTAINS(error_of([&] { good.followed_by(bad).launch(own); }), "takes 2 arguments");
    CHECK_CONTAINS(error_of([&] { good.followed_by(huge).launch(own); }), "free some tensors");
    good.followed_by(good).launch(own);
    CHECK(allocations() == before);
  }
}

} // namespace
