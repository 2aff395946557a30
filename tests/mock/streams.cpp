// What copies, events, graphs and memory in stream order ask of a driver.
#include "support/driver.h"
#include "support/testing.h"

#include <llvm/ADT/StringExtras.h>

namespace {

using namespace test;

const tj::Kernel clear("clear", [](View x) { tj::store(x, {0}, 0); });

TEST_CASE("memory in stream order, copies and events never wait for the GPU") {
  const auto waits = mock_function<long>("mock_waits"),
             live = mock_function<long>("mock_allocations");
  const tj::Stream own = device().new_stream(), other = tj::Device::cuda(1).new_stream();
  const Tensor host = Tensor::pinned({4, 8}, tj::f32);
  const long waited = waits(), before = live();
  mock_log();
  {
    const Tensor x = Tensor::zeros(own, {8, 4}, tj::f32);
    x.copy_from(host.reshape({8, 4}), own);
    host.permute({1, 0}).copy_from(x.reshape({4, 8}).permute({1, 0}), own);
    const tj::Event copied = own.record();
    other.wait(copied);
    CHECK(!copied.is_done());
  }
  CHECK(mock_log() ==
        "take 128 bytes\nclear 128 bytes\ncopy 128 bytes\ncopy 128 bytes\nwait for an event\n");
  CHECK(waits() == waited);
  CHECK(live() == before);
  host.to_host<float>();
  CHECK(waits() > waited);
}

TEST_CASE("a copy takes a kernel only to rearrange, and a stop only for unpinned memory") {
  const Tensor x = counting({4, 4}), turned = x.permute({1, 0}),
               pinned = Tensor::pinned({4, 4}, tj::f32),
               host = Tensor::zeros(tj::Device::cpu(), {4, 4}, tj::f32),
               far = Tensor::zeros(tj::Device::cuda(1), {4, 4}, tj::f32);
  const auto steps = [](const Tensor& to, const Tensor& from) {
    mock_log();
    to.copy_from(from, stream());
    std::string verbs;
    const std::string log = mock_log();
    for (const llvm::StringRef line : llvm::split(llvm::StringRef(log).trim(), '\n'))
      verbs += line.split(' ').first.str() + " ";
    return verbs;
  };
  CHECK(steps(host, x) == "copy ");
  CHECK(steps(far, x) == "copy ");
  CHECK_VALUES(far, numbers(host));
  CHECK(steps(turned, pinned) == "launch ");
  CHECK(steps(turned, host) == "take copy launch ");
  CHECK(steps(host, turned) == "take launch copy ");
  check_error("between two GPUs", [&] { far.copy_from(turned, stream()); });
  check_error("cannot go on a stream of", [&] { far.copy_from(host, stream()); });
  check_error("cannot go on a stream of", [&] { x.copy_from(host, host.device().stream()); });
}

TEST_CASE("pinned memory, also from DLPack, goes into the kernels of any GPU") {
  const Tensor plain = Tensor::zeros(tj::Device::cpu(), {8}, tj::f32);
  DLManagedTensor* managed = tj::to_dlpack(plain);
  constexpr int device_type = 2, cuda_host = 3; // a field of DLTensor, and its value
  reinterpret_cast<std::int32_t*>(managed)[device_type] = cuda_host;
  for (const Tensor& x : {Tensor::pinned({8}, tj::f32).slice(0, 4, 8), tj::from_dlpack(managed)}) {
    CHECK(x.device() == tj::Device::cpu());
    mock_log();
    clear.launch(tj::Device::cuda(1).stream(), {1}, x);
    CHECK_CONTAINS(mock_log(), "launch on 1");
  }
  check_error("is on the CPU", [&] { clear.launch(stream(), {1}, plain); });
}

TEST_CASE("a GPU that reaches all host memory may be given it") {
  const ScopedVariable hmm("MOCK_CUDA", "hmm");
  std::vector<float> host(8);
  CHECK(Tensor::wrap(device(), host.data(), {8}, {1}, tj::f32).data() == host.data());
}

TEST_CASE("temporaries whose lives do not overlap share memory") {
  const tj::Kernel pass("pass",
                        [](View from, View to) { tj::store(to, {0}, tj::load(from, {0}, {1})); });
  Tensor last = counting({1});
  tj::Call chain(clear, {1}, last);
  for (int i = 0; i < 100; ++i) {
    const tj::Temporary next(device(), {1024}, tj::f32);
    chain = chain.followed_by({pass, {1}, std::exchange(last, next), next});
  }
  mock_log();
  chain.launch(stream());
  CHECK(mock_log().starts_with("take 8192 bytes"));
}

TEST_CASE("a graph is one launch, but inside another capture, and frees what it has") {
  const auto live = mock_function<long>("mock_allocations");
  const long before = live();
  {
    const tj::Call one(clear, {1}, tj::Temporary(device(), {8}, tj::f32));
    const tj::Graph graph = one.followed_by(one).capture(device());
    mock_log();
    graph.launch(stream());
    CHECK(mock_log() == "graph of 2 kernels\n");
    check_error("was captured for", [&] { graph.launch(tj::Device::cuda(1).stream()); });
    int calls = 0;
    device().time([&](const tj::Stream& timed) {
      graph.launch(timed);
      graph.launch(timed);
      if (calls++) check_error("use a Temporary", [&] { Tensor::empty(timed, {8}, tj::f32); });
    });
    CHECK_CONTAINS(mock_log(), "graph of 4 kernels");
  }
  CHECK(live() == before);
}

} // namespace
