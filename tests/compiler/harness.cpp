// The host harness catches the faults that it is there for, in kernels written by hand and in the
// compiler's own with a line taken out.
#include "host/host_device.h"
#include "host/simulator.h"
#include "support/references.h"
#include "tilejit/kernels.h"

#include <regex>

namespace {

using namespace test;

/// What goes wrong when the generated text has `pattern` replaced.
std::string fault(const std::string& pattern, const std::string& replacement, bool multiplies,
                  int max_sm = 0) {
  const tj::Device device = simulated::host_device("sm_90a", [=](const std::string& text) {
    std::string edited = std::regex_replace(text, std::regex(pattern), replacement);
    REQUIRE((edited != text || pattern == replacement));
    return edited;
  });
  const auto on_device = [&](const Tensor& x) {
    return Tensor::from_host(device, numbers(x), x.shape(), x.dtype());
  };
  const Tensor a = on_device(matrix(64, 512, tj::f16)), b = on_device(matrix(512, 64, tj::f16));
  const Tensor out = on_device(multiplies ? poisoned({64, 64}) : poisoned({512, 64}, tj::f16));
  const tj::kernels::Call call =
      multiplies ? tj::kernels::matmul(a, b, out, {64, 64, 64})
                       .with({.stages = 3, .max_sm = max_sm, .keeps_tile = true})
                 : tj::kernels::transpose(a, out);
  if (std::string error = error_of([&] { call.launch(device.stream()); }); error != "no error")
    return error;
  return mismatch(numbers(out), multiplies ? product(a, b) : numbers(a.permute({1, 0})), 1e-4);
}

TEST_CASE("the unchanged text passes") {
  CHECK(fault("tid", "tid", false) == "");
  CHECK(fault("tid", "tid", true) == "");
}

TEST_CASE("a removed barrier") {
  CHECK_CONTAINS(fault(R"(  sync_threads<\d+, 1>\(\);)", "", false), "a race in shared memory");
}

TEST_CASE("a wrong swizzle") {
  CHECK_CONTAINS(fault(R"((a = descriptor.*), 128\))", "$1, 64)", true), "wrong");
  CHECK_CONTAINS(fault(R"((store_transposed<\d>\([^;]*) \^ )", "$1 | ", false), "wrong");
  CHECK_CONTAINS(fault(R"((store_transposed<\d>\(shared)[^,]*)", "$1", false),
                 "a race in shared memory");
}

TEST_CASE("a missing wait, fence or release") {
  CHECK_CONTAINS(fault(R"(  wgmma_wait<1>\(\);)", "", true), "follows a wgmma");
  CHECK_CONTAINS(fault(R"(  wgmma_fence\(\);)", "", true), "no wgmma_fence");
  CHECK_CONTAINS(fault(R"(ring\d+.release\(.*\);)", "", true), "deadlock");
  CHECK_CONTAINS(fault(R"(\.reserve\(\))", ".advance()", true, 80), "a race in shared memory");
}

TEST_CASE("a misaligned or stray access") {
  CHECK_CONTAINS(fault(R"((first = \(arg0))", "$1 + 1", false), "misaligned");
  CHECK_CONTAINS(fault(R"((first = \(arg0))", "$1 + 8", false), "outside every tensor");
}

TEST_CASE("a product's proxy fences are missed when they are taken out") {
  // Each needs two of these: barriers for TMA, a ring that threads read, a ring that cp.async
  // fills for wgmma, and a TMA store.
  for (const auto& sizes : {std::pair(16, 512), {64, 512}, {64, 516}}) {
    const int rows = sizes.first, columns = sizes.second;
    const auto without = [&](int fence) {
      bool found = false;
      const tj::Device device = simulated::host_device("sm_90a", [&](std::string text) {
        size_t at = text.find("__global__");
        for (int i = 0; i <= fence && at != std::string::npos; ++i)
          at = text.find("fence_async();", at + 1);
        found = at != std::string::npos;
        return found ? text.replace(at, 13, "") : text;
      });
      const Tensor x = Tensor::zeros(device, {64, columns}, tj::f16),
                   out = Tensor::zeros(device, {4 * 64, 64}, tj::f16);
      const tj::Kernel kernel(
          "fenced",
          [&](View x, View out) {
            Tile sum = tj::zeros({rows, 64}, tj::f32);
            for (const Tile k : tj::range(8))
              sum = tj::mma(tj::load(x, {0, k}, {rows, 64}), tj::load(x, {0, k}, {64, 64}), sum);
            tj::store(out, {tj::bid(0), 0}, tj::astype(sum, tj::f16));
          },
          {.stages = 3, .keeps_tile = true});
      const std::string error = error_of([&] { kernel.launch(device.stream(), {4}, x, out); });
      return found ? error : "";
    };
    int missed = 0;
    for (int fence = 0;; ++fence) {
      const std::string error = without(fence);
      if (error.empty()) break;
      // One fence may serve two rings.
      if (error == "no error") continue;
      INFO(rows, " x ", columns, ", fence ", fence);
      CHECK_CONTAINS(error, "a missing proxy fence");
      ++missed;
    }
    CHECK(missed >= 2);
  }
}

namespace written_by_hand {

using simulated::Element;
using simulated::Machine;

constexpr unsigned buffer = 1024, barrier = buffer + 4096, other_barrier = barrier + 8;

/// Two warpgroups, with 4 KiB and two barriers. `body` is told which thread it is.
std::string by_hand(const std::function<void(Machine&, unsigned)>& body,
                    llvm::ArrayRef<char> tensor = {}) {
  std::string error;
  for (const auto order : {simulated::Order::ascending, simulated::Order::descending}) {
    simulated::Simulator machine(
        {1, 256, 1, 4112, 90, 128, order, {{tensor.begin(), tensor.end()}}});
    error = error_of([&] {
      machine.run([&] {
        if (machine.thread_index() == 0) {
          for (const unsigned address : {barrier, other_barrier}) machine.barrier_init(address, 1);
          machine.fence_async();
        }
        machine.sync_threads(0, 0);
        body(machine, machine.thread_index());
      });
    });
    if (error != "no error") break;
  }
  return error;
}

void multiply(Machine& m, unsigned* sums, const unsigned* a) {
  m.wgmma_fence();
  m.wgmma({Element::i8, Element::u8, 8, false, false, true, sums, a, 0, buffer / 16 | 3ULL << 62});
  m.wgmma_commit();
}

TEST_CASE("each pair of accesses needs a wait, a barrier and a fence just where the manual says") {
  using enum simulated::Access;
  alignas(16) char tensor[16] = {};
  const tj::runtime::TensorMapFields map{tensor, 1, 1, {16}, {}, {16}};
  const int origin[] = {0};
  // A warp makes the access; its first lane, unless it is a wgmma.
  const auto make = [&](Machine& m, simulated::Access access, const std::function<void()>& then) {
    unsigned words[4] = {}, sums[4] = {};
    const bool acts = m.thread_index() % 32 == 0;
    const unsigned own = m.thread_index() < 128 ? barrier : other_barrier;
    if (acts && access == read) m.read_shared(words, buffer, 16);
    if (acts && access == write) m.write_shared(buffer, words, 16);
    if (acts && access == cp_async) m.copy_async(buffer, tensor, 16, 16), m.commit_copies();
    if (acts && access == tma_store) m.tma_store(&map, buffer, origin, false);
    if (acts && access == tma_load) {
      m.barrier_expect(own, 16);
      m.barrier_arrive(own);
      m.tma_load(buffer, &map, own, origin);
    }
    if (access == wgmma) multiply(m, sums, words);
    then();
    if (access == tma_load) m.barrier_wait(own, 0);
    m.wait_for_copies(0);
    m.tma_store_wait(0);
    m.wgmma_wait(0);
  };
  const auto is_async = [](auto x) { return x == wgmma || x == tma_store || x == tma_load; };
  enum Step { no_barrier, no_wait, no_fence, fence_before, fence_after, fence_too_early };
  for (const auto first : {read, wgmma, tma_store, write, cp_async, tma_load})
    for (const auto second : {read, wgmma, tma_store, write, cp_async, tma_load})
      for (const Step step :
           {no_barrier, no_wait, no_fence, fence_before, fence_after, fence_too_early}) {
        const std::string error = by_hand(
            [&](Machine& m, unsigned thread) {
              const auto meet = [&] {
                if (step != no_barrier) m.sync_threads(1, 64);
              };
              if (step == fence_too_early) m.fence_async();
              if (thread < 32) {
                make(m, first, [&] {
                  if (step == no_wait) meet();
                });
                if (step == fence_before) m.fence_async();
                if (step != no_wait) meet();
              } else if (thread / 32 == 4) {
                meet();
                if (step == fence_after || step == no_wait) m.fence_async();
                make(m, second, [] {});
              }
            },
            tensor);
        const bool conflict = first >= write || second >= write,
                   races =
                       step == no_barrier || (step == no_wait && first != read && first != write),
                   unfenced = !is_async(first) && is_async(second) &&
                              (step == no_fence || step == fence_too_early);
        INFO(static_cast<int>(first), " then ", static_cast<int>(second), ", step ", step);
        CHECK_CONTAINS(error, !conflict  ? "no error"
                              : races    ? "a race"
                              : unfenced ? "a missing proxy fence"
                                         : "no error");
      }
}

TEST_CASE("an arrival publishes only what its thread knows") {
  const auto hand_over = [](unsigned writer, bool syncs, bool after_copies) {
    return by_hand([=](Machine& m, unsigned thread) {
      unsigned word = 0;
      if (thread == writer) m.write_shared(buffer, &word, 4);
      syncs ? m.sync_warp() : static_cast<void>(m.shuffle(0, 0));
      if (thread == 0)
        after_copies ? m.arrive_after_copies(barrier, true) : m.barrier_arrive(barrier);
      if (thread == 200) m.barrier_wait(barrier, 0), m.read_shared(&word, buffer, 4);
    });
  };
  CHECK(hand_over(0, false, false) == "no error");
  CHECK(hand_over(1, true, false) == "no error");
  CHECK_CONTAINS(hand_over(1, false, false), "a race");
  CHECK_CONTAINS(hand_over(32, true, false), "a race");
  CHECK_CONTAINS(hand_over(0, true, true), "a race");
  CHECK_CONTAINS(by_hand([](Machine& m, unsigned thread) {
                   if (thread == 0) m.write_shared(barrier, &thread, 4), m.barrier_arrive(barrier);
                 }),
                 "overwritten");
}

TEST_CASE("a TMA box of three sides, cut by the tensor's edges") {
  alignas(16) char tensor[2][3][64];
  for (int i = 0; i < 384; ++i)
    tensor[i / 192][i / 64 % 3][i % 64] = static_cast<char>(i % 127 + 1);
  const tj::runtime::TensorMapFields map{tensor, 3, 1, {56, 3, 2}, {1, 64, 192}, {48, 2, 2}};
  char box[2][2][48];
  const auto load = [&](bool waits) {
    return by_hand(
        [&](Machine& m, unsigned thread) {
          if (thread) return;
          const int start[] = {16, 2, 0};
          m.tma_load(buffer, &map, barrier, start);
          m.barrier_expect(barrier, sizeof box);
          m.barrier_arrive(barrier);
          if (!waits) return;
          m.barrier_wait(barrier, 0);
          for (int i = 0; i < 192; ++i)
            m.read_shared(&box[i / 96][i / 48 % 2][i % 48], buffer + i, 1);
        },
        {reinterpret_cast<char*>(tensor), sizeof tensor});
  };
  REQUIRE(load(true) == "no error");
  for (int i = 0; i < 192; ++i)
    CHECK(box[i / 96][i / 48 % 2][i % 48] == (i % 96 < 40 ? tensor[i / 96][2][16 + i % 96] : 0));
  CHECK_CONTAINS(load(false), "still in flight");
}

TEST_CASE("registers that wgmma owns") {
  unsigned last = 0;
  const auto meddle = [&](const std::function<void(Machine&, unsigned*, unsigned*)>& between) {
    return by_hand([&](Machine& m, unsigned) {
      unsigned sums[4] = {}, a[4] = {~0U, ~0U, ~0U, ~0U};
      multiply(m, sums, a);
      multiply(m, sums, a);
      m.wgmma_wait(1);
      between(m, sums, a);
      m.wgmma_wait(0);
      last = sums[0];
    });
  };
  CHECK(meddle([](Machine&, unsigned*, unsigned*) {}) == "no error");
  CHECK(static_cast<int>(last) == 2 * 32 * -1 * 255); // shared memory starts as all ones
  CHECK_CONTAINS(meddle([](Machine&, unsigned* sums, unsigned*) { sums[3] = 0; }),
                 "accumulator was written");
  CHECK_CONTAINS(meddle([](Machine&, unsigned*, unsigned* a) { a[3] = 0; }), "A were written");
  CHECK_CONTAINS(meddle([](Machine& m, unsigned* sums, unsigned* a) {
                   unsigned copy[4] = {sums[0]};
                   multiply(m, copy, a);
                 }),
                 "accumulator was read");
}

TEST_CASE("warpgroups cannot claim more registers than others gave up") {
  const auto trade = [](int fewer, int more) {
    return by_hand([=](Machine& m, unsigned thread) {
      m.set_registers(thread < 128 ? more : fewer, thread < 128);
    });
  };
  CHECK(trade(40, 216) == "no error");
  CHECK_CONTAINS(trade(40, 224), "which the block does not have");
  CHECK_CONTAINS(trade(36, 216), "cannot go from 128 to 36");
}

} // namespace written_by_hand
} // namespace
