// What gets a ring, that rings fit, and that the report explains each wait.
#include "support/testing.h"
#include "tilejit/call.h"

#include <ctime>

namespace {

using namespace test;

Tensor unset(const tj::Shape& shape, tj::DType dtype = tj::f16) {
  return Tensor::empty(tj::Device::cpu(), shape, dtype);
}

/// The tile stays, so that the compiler cannot make room by shrinking it.
template <class Body, class... Args> tj::Call as_written(Body body, const Args&... args) {
  return {tj::Kernel("k", body, {.keeps_tile = true}), {32, 32}, args...};
}

void check_pipelined_everywhere(const tj::Call& call) {
  for (const std::string arch : {"sm_75", "sm_80", "sm_89", "sm_90a", "sm_121"}) {
    INFO(arch);
    const std::string cuda = call.compile(arch).cuda(),
                      kernel = cuda.substr(cuda.find("__global__"));
    CHECK(contains(kernel, ".acquire(") == (arch != "sm_75"));
  }
  const tj::Report report = call.compile("sm_121").report();
  INFO(report.text());
  CHECK(report.shared_bytes <= 99 * 1024);
  for (const tj::AccessReport& access : report.accesses)
    CHECK((access.kind != "load" || access.path != "plain"));
}

TEST_CASE("eight products in a row take turns in shared memory") {
  check_pipelined_everywhere(as_written(
      [](View a, View b, View c) {
        Tile acc = tj::zeros({128, 128}, tj::f32);
        for (int k = 0; k < 8; ++k)
          acc = tj::mma(tj::load(a, {tj::bid(0), k}, {128, 64}),
                        tj::load(b, {k, tj::bid(1)}, {64, 128}), acc);
        tj::store(c, {tj::bid(0), tj::bid(1)}, acc);
      },
      unset({4096, 512}), unset({512, 4096}), unset({4096, 4096}, tj::f32)));
}

TEST_CASE("so do the taps of a 3x3 convolution, in a native loop") {
  check_pipelined_everywhere(as_written(
      [](View x, View w, View y) {
        const Tile i = tj::bid(0), j = tj::bid(1);
        Tile acc = tj::zeros({128, 128}, tj::f32);
        for (const Tile c : tj::range(tj::num_tiles(x, 2, 64)))
          for (int tap = 0; tap < 9; ++tap) {
            const Tile pixels =
                tj::load_at(x, {i * 8 + tap / 3 - 1, j * 16 + tap % 3 - 1, c * 64}, {8, 16, 64});
            acc = tj::mma(tj::reshape(pixels, {128, 64}), tj::load(w, {tap, c, 0}, {64, 128}), acc);
          }
        tj::store(y, {i, j, 0}, tj::reshape(tj::astype(acc, tj::f16), {8, 16, 128}));
      },
      unset({256, 512, 256}), unset({9, 256, 128}), unset({256, 512, 128})));
}

void attention_in_two_loops(View q, View k, View v, View out) {
  const Tile i = tj::bid(0), head = tj::bid(1), queries = tj::load(q, {head, i, 0}, {64, 128});
  Tile top = tj::full({64, 1}, -INFINITY, tj::f32), total = tj::zeros({64, 1}, tj::f32),
       acc = tj::zeros({64, 128}, tj::f32);
  const auto step = [&](const Tile& j, bool is_masked) {
    Tile scores = tj::mma(queries, tj::transpose(tj::load(k, {head, j, 0}, {64, 128})));
    if (is_masked)
      scores = tj::where(j * 64 + tj::arange(64) <= i * 64 + tj::reshape(tj::arange(64), {64, 1}),
                         scores, -INFINITY);
    const Tile new_top = tj::maximum(top, tj::max(scores, 1, {.keepdims = true})),
               weights = tj::exp(scores - new_top), decay = tj::exp(top - new_top);
    top = new_top;
    total = total * decay + tj::sum(weights, 1, {.keepdims = true});
    acc = tj::mma(tj::astype(weights, tj::f16), tj::load(v, {head, j, 0}, {64, 128}), acc * decay);
  };
  for (const Tile j : tj::range(i)) step(j, false);
  for (const Tile j : tj::range(i, i + 1)) step(j, true);
  tj::store(out, {head, i, 0}, tj::astype(acc / total, tj::f16));
}

TEST_CASE("and the two loops of causal attention") {
  const auto heads = [] { return unset({32, 2048, 128}); };
  check_pipelined_everywhere(
      as_written(attention_in_two_loops, heads(), heads(), heads(), heads()));
}

using Trip = std::function<Tile(const View& a, const View& b, const Tile& k, const Tile& acc)>;

std::string report_on(const Trip& trip, const char* arch = "sm_90a",
                      tj::KernelOptions options = {.keeps_tile = true}) {
  const auto loop = [&](View a, View b, View c) {
    Tile acc = tj::zeros({64, 64}, tj::f32);
    for (const Tile k : tj::range(tj::num_tiles(a, 1, 64))) acc = trip(a, b, k, acc);
    tj::store(c, {tj::bid(0), 0}, acc);
  };
  return tj::Kernel("k", loop, options)
      .compile(arch, unset({512, 512}), unset({512, 64}), unset({512, 64}, tj::f32))
      .report()
      .text();
}

Tile plain_trip(const View& a, const View& b, const Tile& k, const Tile& acc) {
  return tj::mma(tj::load(a, {tj::bid(0), k}, {64, 64}), tj::load(b, {k, 0}, {64, 64}), acc);
}

TEST_CASE("the report says why a load has no ring") {
  CHECK(!contains(report_on(plain_trip), "has no ring"));
  CHECK_CONTAINS(report_on(plain_trip, "sm_75"),
                 "has no ring: the target has no asynchronous copies");
  CHECK_CONTAINS(report_on([](auto a, auto b, auto k, auto acc) {
                   tj::store(b, {k + 1, 0}, tj::astype(acc, tj::f16));
                   return plain_trip(a, b, k, acc);
                 }),
                 "has no ring: the kernel writes to memory that it may read");
  CHECK_CONTAINS(report_on([](auto a, auto b, auto, auto acc) {
                   return plain_trip(a, b, tj::argmax(acc) % 8, acc);
                 }),
                 "has no ring: its indices depend on a product");
  CHECK_CONTAINS(
      report_on([](auto a, auto b, auto k, auto acc) {
        const Tile rows = tj::astype(tj::load(b, {k, 0}, {64, 1}), tj::i32);
        return tj::mma(tj::gather(a, {rows, tj::arange(64)}), tj::load(b, {k, 0}, {64, 64}), acc);
      }),
      "has no ring: the producer needs its value to find other loads");
}

TEST_CASE("a gather keeps its vectors where the loop carries its indices to the next trip") {
  const tj::Kernel kernel(
      "paged",
      [](View q, View keys, View values, View table, View out) {
        const Tile query = tj::load(q, {0, 0}, {16, 128});
        Tile acc = tj::zeros({16, 128}, tj::f32);
        for (const Tile j : tj::range(tj::num_tiles(table, 0, 4))) {
          const Tile at = tj::expand_dims(j * 64 + tj::arange(64), 1);
          const auto fetch = [&](const View& cache) {
            return tj::gather(cache, {tj::gather(table, {at / 16}), at % 16, tj::arange(128)});
          };
          const Tile scores = tj::mma(query, tj::transpose(fetch(keys))),
                     weights = tj::exp(scores - tj::expand_dims(tj::max(scores, 1), 1));
          acc = tj::mma(tj::astype(weights, tj::f16), fetch(values), acc);
        }
        tj::store(out, {0, 0}, acc);
      },
      {.warps = 4});
  const auto empty = [](const tj::Shape& shape, tj::DType dtype) {
    return Tensor::empty(tj::Device::cpu(), shape, dtype);
  };
  const Tensor cache = empty({64, 16, 128}, tj::f16);
  const tj::Report report = kernel
                                .compile("sm_90a", empty({16, 128}, tj::f16), cache, cache,
                                         empty({64}, tj::i32), empty({16, 128}, tj::f32))
                                .report();
  CHECK_CONTAINS(report.text(), "a trip late");
  for (const auto& access : report.accesses)
    if (access.argument == 1 || access.argument == 2) CHECK(access.vector_bytes == 16);
}

TEST_CASE("the report says why a product is waited for at once") {
  CHECK(!contains(report_on(plain_trip), "waited for at once"));
  const Trip scaled = [](auto a, auto b, auto k, auto acc) {
    return acc + tj::exp(plain_trip(a, b, k, tj::zeros({64, 64}, tj::f32)));
  };
  CHECK_CONTAINS(report_on(scaled, "sm_90a", {.regroup = false}),
                 "is waited for at once: regrouping is off");
  const Trip recurrence = [](auto, auto b, auto k, auto acc) {
    return tj::mma(tj::astype(tj::tanh(acc), tj::f16), tj::load(b, {k, 0}, {64, 64}));
  };
  CHECK_CONTAINS(report_on(recurrence), "is waited for at once: nothing in the loop is free");
}

TEST_CASE("our compile time grows in proportion to what follows a product") {
  const auto cost = [](int operations) {
    const tj::Kernel kernel("chain", [=](View a, View b, View c) {
      Tile acc = tj::zeros({64, 64}, tj::f32);
      for (const Tile k : tj::range(tj::num_tiles(a, 1, 64))) acc = plain_trip(a, b, k, acc);
      for (int i = 0; i < operations; i += 5) {
        acc = acc * acc + i;
        if (i % 100 == 0) acc = acc - tj::max(acc, 1, {.keepdims = true});
        acc = tj::maximum(acc, 0) - 1;
      }
      tj::store(c, {tj::bid(0), 0}, acc);
    });
    const std::clock_t start = std::clock();
    kernel.compile({"sm_90a", {8}}, unset({512, 512}), unset({512, 64}), unset({512, 64}, tj::f32));
    return std::clock() - start;
  };
  // A short kernel gets more tries in the search, which would hide the growth.
  const std::clock_t small = cost(10'000), large = cost(40'000);
  CHECK(large < 10 * small); // 16 times if it were quadratic
}

} // namespace
