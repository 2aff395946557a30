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
      if (line != "start early") verbs += line.split(' ').first.str() + " ";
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

/// out = weights * x, with the weights loaded first.
const tj::Kernel weigh("weigh", [](View weights, View x, View out) {
  const Tile w = tj::load(weights, {0}, {256});
  tj::store(out, {0}, w * tj::load(x, {0}, {256}));
});

TEST_CASE("in a graph, a kernel starts early unless it is the first or follows a fill") {
  const Tensor w = counting({256}), x = counting({256});
  const tj::Call step(weigh, {1}, w, x, x), nothing(weigh, {0}, w, x, x),
      filled(weigh, {1}, w, tj::Temporary::zeros(device(), {256}, tj::f32), x);
  const auto early_starts = [](const tj::Call& call) {
    mock_log();
    call.capture(device());
    return llvm::StringRef(mock_log()).count("start early");
  };
  CHECK(early_starts(step.followed_by(step).followed_by(step)) == 2);
  CHECK(early_starts(nothing.followed_by(step).followed_by(nothing).followed_by(step)) == 1);
  CHECK(early_starts(step.followed_by(filled).followed_by(step)) == 1);
  CHECK(early_starts(step.followed_by(step.with({.max_sm = 80})).followed_by(step)) == 1);
  const ScopedVariable off("TILEJIT_DEPENDENT_LAUNCH", "off");
  CHECK(early_starts(step.followed_by(step)) == 0);
}

TEST_CASE("outside a graph, a small grid starts early, and a large one without products does not") {
  const Tensor w = counting({256}), x = counting({256});
  for (const int blocks : {1, 100'000}) {
    mock_log();
    // The switch is read when a variant is loaded, so this takes variants of its own.
    weigh.with({.warps = 2}).launch(stream(), {blocks}, w, x, x);
    CHECK(contains(mock_log(), "start early") == (blocks == 1));
  }
}

/// The loads, stores and waits of the kernel `name`, in a graph that first clears `written`.
std::string order_in(const std::string& name, const tj::Call& call, const Tensor& written) {
  const ScopedVariable what("TILEJIT_DUMP", "cuda");
  Capture capture(STDERR_FILENO);
  call.preceded_by({clear, {1}, written}).capture(device());
  const std::string text = capture.finish();
  std::vector<std::string> order;
  for (const llvm::StringRef line : llvm::split(
           llvm::StringRef(text).split("\ntj_" + name + "(").second.split("\n}").first, '\n')) {
    if (line.contains("await_earlier_kernels")) order.emplace_back("wait");
    if (line.contains(" load<")) order.emplace_back(line.contains("true>") ? "constant" : "load");
    if (line.contains(" store<")) order.emplace_back("store");
  }
  return llvm::join(order, " ");
}

TEST_CASE("a kernel that starts early reads only what no earlier one writes, until it has waited") {
  const Tensor both = counting({512}), w = both.slice(0, 0, 256), x = both.slice(0, 256, 512),
               out = poisoned({256});
  int tries = 0;
  const auto order_after = [&](const Tensor& written) {
    return order_in("weigh", {weigh.with({.stages = ++tries}), {1}, w, x, out}, written);
  };
  // The assembler would move the wait above a load that is constant.
  CHECK(order_after(x) == "load wait load store");
  CHECK(order_after(w) == "wait load constant store");
  CHECK(order_after(both.slice(0, 255, 257)) == "wait load load store");
  CHECK(order_after(out) == "load load wait store");
}

TEST_CASE("the wait goes inside a loop of loops, and is made even if that has no trips") {
  const tj::Kernel kernel("nested", [](View counts, View x) {
    for (const Tile i : tj::range(counts.shape(0)))
      for (const Tile j : tj::range(tj::load(counts, {i}, {})))
        tj::store(x, {j}, tj::load(x, {j}, {64}) + 1);
  });
  const Tensor counts = counting({4}, tj::i32), x = counting({256});
  CHECK(order_in("nested", tj::Call(kernel, {1}, counts, x), x) == "load wait load store wait");
}

} // namespace
