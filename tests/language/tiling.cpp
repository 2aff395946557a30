// The compiler picks the tile, and has blocks share long loops. Results must not show it.
#include "support/references.h"
#include "tilejit/kernels.h"

#include <set>

namespace {

using namespace test;

Tile plain_product(const View& a, const View& b, int m, int n, int k, const Tile& trips) {
  Tile acc = tj::zeros({m, n}, tj::f32);
  for (const Tile step : tj::range(trips))
    acc = tj::mma(tj::load(a, {tj::bid(0), step}, {m, k}), tj::load(b, {step, tj::bid(1)}, {k, n}),
                  acc);
  return acc;
}

const tj::Kernel plain("plain", [](View a, View b, View c, int m, int n, int k) {
  tj::store(c, {tj::bid(0), tj::bid(1)},
            tj::astype(plain_product(a, b, m, n, k, tj::num_tiles(a, 1, k)), c.dtype()));
});

tj::Call plain_call(const Tensor& a, const Tensor& b, const Tensor& c, int m, int n, int k) {
  return {plain, {tj::cdiv(c.shape(0), m), tj::cdiv(c.shape(1), n)}, a, b, c, m, n, k};
}

tj::Call blank_call(int64_t m, int64_t n, int64_t k, int tile) {
  return plain_call(blank({m, k}), blank({k, n}), blank({m, n}), tile, tile, tile);
}

TEST_CASE("every tile that the compiler may pick gives the product") {
  const Tensor a = matrix(200, 136, tj::f16), b = matrix(136, 152, tj::f16);
  for (const int place : {0, 3, 9, 30, 1000}) {
    const Tensor c = poisoned({200, 152});
    plain_call(a, b, c, 16, 24, 16).with({.runner_up = place}).launch(stream());
    CHECK_VALUES(c, product(a, b), 1e-4);
  }
}

TEST_CASE("neighbours that multicast an operand give the product, an odd one out too") {
  const Tensor a = matrix(320, 1032, tj::f16), b = matrix(1032, 328, tj::f16);
  const Numbers expected = product(a, b);
  int paired = 0;
  for (int place = 1; place < 200 && paired < 4 && device().arch() == "sm_90a"; place += 3) {
    const Tensor c = poisoned({320, 328});
    const tj::Call call = plain_call(a, b, c, 64, 64, 64).with({.runner_up = place});
    if (!contains(call.compile("sm_90a").cuda(), "tma_multicast(")) continue;
    ++paired;
    call.launch(stream());
    CHECK_VALUES(c, expected, 1e-4);
  }
  CHECK_CONTAINS(blank_call(4096, 4096, 4104, 64).compile("sm_90a").report().text(), "multicast");
}

TEST_CASE("192 rows go with any width, and one instruction takes 192 columns") {
  // Such tiles make just one wave of these.
  const bool is_gpu = device().name().starts_with("cuda");
  const int64_t m = is_gpu ? 2100 : 570, n = is_gpu ? 1820 : 150;
  const Tensor a = matrix(m, 264, tj::f16), b = matrix(n, 264, tj::f16).permute({1, 0});
  const Numbers expected = product(a, b);
  for (int place = 0; place < 3; ++place) {
    const Tensor c = poisoned({m, n});
    plain_call(a, b, c, 64, 64, 64).with({.runner_up = place}).launch(stream());
    CHECK_VALUES(c, expected, 1e-4);
  }
  const std::string cuda = blank_call(768, 3072, 1 << 16, 64).compile("sm_90a").cuda();
  CHECK_CONTAINS(cuda, "Wgmma<192,");
  CHECK(!contains(cuda, "Wgmma<64,"));
}

TEST_CASE("warpgroups that take alternate tiles have scratch of their own, and any trips") {
  const tj::Kernel ragged("ragged", [](View a, View b, View c, View tops) {
    const Tile i = tj::bid(0), j = tj::bid(1);
    const Tile acc = plain_product(a, b, 64, 64, 64, (i + 2 * j) % 4);
    tj::store(c, {i, j}, tj::astype(acc - tj::max(acc, 0, {.keepdims = true}), c.dtype()));
    tj::store(tops, {i, j}, tj::max(acc));
  });
  const auto copy_on = [](tj::Device on, const Tensor& x) {
    return Tensor::from_host(on, numbers(x), x.shape(), x.dtype());
  };
  const auto calls_on = [&](tj::Device on, const Tensor& a, const Tensor& b, int64_t rows) {
    std::array outputs = {Tensor::zeros(on, {rows, 192}, tj::f16),
                          Tensor::zeros(on, {rows / 64, 3}, tj::f32)};
    return std::pair(
        tj::Call(ragged, {rows / 64, 3}, copy_on(on, a), copy_on(on, b), outputs[0], outputs[1]),
        outputs);
  };
  const int64_t rows = device().name().starts_with("cuda") ? 64 * 203 : 64 * 5;
  const Tensor a = matrix(rows, 192, tj::f16), b = matrix(192, 192, tj::f16);
  const auto [reference, expected] = calls_on(tj::Device::cpu(), a, b, rows);
  reference.launch(tj::Device::cpu().stream());
  int alternating = 0;
  for (int place = 0; place < 4; ++place) {
    const auto [call, outputs] = calls_on(device(), a, b, rows);
    alternating += contains(call.with({.runner_up = place}).compile("sm_90a").cuda(), "take_over(");
    call.with({.runner_up = place}).launch(stream());
    for (const int i : {0, 1}) CHECK_VALUES(outputs[i], numbers(expected[i]), 1e-2);
  }
  CHECK(alternating > 0);
}

TEST_CASE("a new tile does no more than the grid and the loop that were written") {
  const Tensor a = matrix(100, 96, tj::f16), b = matrix(96, 80, tj::f16), c = poisoned({100, 80});
  const tj::Kernel kernel("part", [](View a, View b, View c) {
    const Tile acc = plain_product(a, b, 16, 16, 16, 3);
    tj::store(
        c, {tj::bid(0), tj::bid(1)},
        acc + (tj::bid(0) * 100 + tj::bid(1) * 10 + tj::broadcast_to(tj::arange(16), {16, 16})));
  });
  const tj::Call call(kernel, {5, 3}, a, b, c);
  call.launch(stream());
  const Numbers sums = product(a.slice(1, 0, 48), b.slice(0, 0, 48));
  CHECK_VALUES(c,
               generate(c.size(),
                        [&](int64_t n) {
                          const int64_t i = n / 80, j = n % 80,
                                        added = i / 16 * 100 + j / 16 * 10 + j % 16;
                          return i < 80 && j < 48 ? sums[n] + double(added) : poison(tj::f32);
                        }),
               1e-4);
  CHECK_CONTAINS(tj::Call(kernel, {500, 300}, a, b, c).compile("sm_90a").report().text(),
                 "along grid axis 0, not 16");
}

TEST_CASE("blocks share a deep product, in place and with the same bits each time") {
  const Tensor a = matrix(8, 16'384, tj::f16), b = matrix(16'384, 16, tj::f16);
  const tj::Kernel kernel("deep", [](View a, View b, View c) {
    const Tile before = tj::load(c, {tj::bid(0), tj::bid(1)}, {8, 16});
    const Tile acc = plain_product(a, b, 8, 16, 32, tj::num_tiles(a, 1, 32));
    tj::store(c, {tj::bid(0), tj::bid(1)}, tj::maximum(acc, 0) + before);
  });
  Numbers expected = product(a, b), first;
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = std::max(expected[i], 0.0) + double(i);
  for (int run = 0; run < 2; ++run) {
    const Tensor c = counting({8, 16});
    const tj::Call call(kernel, {1, 1}, a, b, c);
    run ? call.capture(device()).launch(stream()) : call.launch(stream());
    CHECK_VALUES(c, run ? first : expected, run ? 0 : 1e-4);
    first = numbers(c);
    CHECK_CONTAINS(call.compile("sm_90a").report().text(), "several blocks share");
  }
}

TEST_CASE("many partial results of few shares are combined in larger tiles") {
  const auto is_large = [](const tj::Call& call) {
    return contains(call.compile("sm_90a").report().later.at(0).text(), "loads 4 trips");
  };
  CHECK(is_large(blank_call(768, 3072, 1 << 16, 64)));
  CHECK(!is_large(blank_call(256, 256, 1 << 17, 64)));

  const int64_t m = device().name().starts_with("cuda") ? 403 : 51, n = m + 45;
  const Tensor a = matrix(m, 1032, tj::f16), b = matrix(1032, n, tj::f16);
  const Numbers expected = product(a, b);
  int shared = 0;
  for (int place = 1; place < 400 && shared < 4; place += 3) {
    const Tensor c = poisoned({m, n});
    const tj::Call call = plain_call(a, b, c, 64, 64, 64).with({.runner_up = place});
    if (!contains(call.compile("sm_90a").cuda(), "i32 shares")) continue;
    ++shared;
    call.launch(stream());
    CHECK_VALUES(c, expected, 1e-4);
  }
  CHECK(shared > 0);
}

TEST_CASE("blocks that only fill up a pack read no partial results") {
  const Tensor a = matrix(192, 256, tj::f16);
  for (const int64_t n : {32, 48})
    for (int place = 0; place < 7; ++place) {
      const Tensor b = matrix(256, n, tj::f16), c = poisoned({192, n}, tj::bf16);
      plain_call(a, b, c, 64, 16, 64).with({.stages = 3, .runner_up = place}).launch(stream());
      CHECK_VALUES(c, product(a, b), 1e-2);
    }
}

TEST_CASE("one block's sums, maxima and counts are spread over the chip") {
  constexpr int64_t size = 3'000'001;
  const Numbers values =
      generate(size, [](int64_t i) { return double(i * 31 % 7 - (i == 77 ? 40 : 9)); });
  const tj::Kernel kernel("totals", [](View x, View out, View each) {
    Tile sums = tj::ones({1024}, tj::i32), top = tj::full({1024}, -100, tj::i32), least = 5;
    for (const Tile k : tj::range(tj::num_tiles(x, 0, 1024))) {
      const Tile piece = tj::load(x, {k}, {1024}, {.padding = -9});
      sums += piece + 9;
      top = tj::maximum(piece, top);
      least = tj::minimum(least, tj::min(piece));
    }
    tj::store(out, {0}, tj::sum(sums));
    tj::store(out, {1}, least);
    tj::store(each, {0}, top);
  });
  const Tensor out = poisoned({2}, tj::i32), each = poisoned({1024}, tj::i32);
  const tj::Call call(kernel, {1}, tensor(values, tj::i32), out, each);
  call.launch(stream());
  double total = 1024;
  for (const double value : values) total += value + 9;
  CHECK_VALUES(out, Numbers{total, values[77]});
  CHECK_VALUES(each, Numbers(1024, -3));
  CHECK_CONTAINS(call.compile("sm_90a").report().text(), "several blocks share");
}

TEST_CASE("batch_invariant gives a row the same bits in any batch") {
  const Tensor x = random({70, 4100}, tj::f16), w = random({4100, 24}, tj::f16);
  const auto first_rows = [&](int64_t rows) {
    const Tensor own = x.slice(0, 0, rows), y = poisoned({rows, 24}), sums = poisoned({rows});
    tj::kernels::matmul(own, w, y)
        .followed_by(tj::kernels::row_sum(own, sums))
        .with({.batch_invariant = true})
        .launch(stream());
    Numbers found = numbers(y.slice(0, 0, 1));
    found.push_back(numbers(sums)[0]);
    return found;
  };
  CHECK(first_rows(1) == first_rows(70));
}

TEST_CASE("the tile in the source does not matter, and changing sizes make few variants") {
  const auto instructions = [](const tj::Call& call) {
    const std::string cuda = call.compile("sm_90a").cuda();
    return cuda.substr(cuda.find("wgmma.mma_async"), 50);
  };
  CHECK(instructions(blank_call(4096, 4096, 4096, 16)) ==
        instructions(blank_call(4096, 4096, 4096, 256)));
  std::set<std::string> kernels;
  for (int64_t m = 1; m <= 8192; m += 1 + m / 8)
    kernels.insert(blank_call(m, 4096, 4096, 64).compile("sm_90a").cuda());
  CHECK(kernels.size() <= 12);
}

TEST_CASE("the report says why a tile stays") {
  const tj::Kernel kernel("maxima", [](View a, View b, View c) {
    tj::store(c, {tj::bid(0), tj::bid(1)},
              tj::max(plain_product(a, b, 32, 32, 32, 4), 1, {.keepdims = true}));
  });
  const Tensor a = matrix(128, 128, tj::f16);
  CHECK_CONTAINS(
      tj::Call(kernel, {4, 4}, a, a, poisoned({128, 4})).compile("sm_90a").report().text(),
      "the tile stays as it is along grid axis 1");
}

TEST_CASE("rows past the end of an operand are not fetched, and reach no result") {
  const Tensor b = matrix(200, 136, tj::f16).permute({1, 0});
  int trimmed = 0;
  for (const int64_t rows : {3, 77, 136})
    for (const int place : {0, 5, 20}) {
      const Tensor a = matrix(rows, 136, tj::f16), c = poisoned({rows, 200});
      const tj::Call call = plain_call(a, b, c, 64, 64, 64).with({.runner_up = place});
      trimmed += contains(call.compile("sm_90a").cuda(), "if (!left) continue;");
      call.launch(stream());
      CHECK_VALUES(c, product(a, b), 1e-4);
    }
  CHECK(trimmed > 0);
}

TEST_CASE("trips are shared out where the tiles would leave most of a wave idle") {
  const auto is_shared = [](int64_t m, int64_t n) {
    return contains(blank_call(m, n, 1 << 15, 64).compile("sm_90a").report().text(), "share each");
  };
  CHECK(is_shared(768, 3072));
  CHECK(!is_shared(4096, 4096));
}

} // namespace
