// Kernels that are long enough to be rolled into loops, or cut into functions.
#include "support/references.h"

namespace {

using namespace test;

TEST_CASE("a long kernel is cut into functions, and values pass between them") {
  constexpr int steps = 260;
  const tj::Kernel kernel("long", [](View x, View out, tj::Scalar<int> start) {
    const View part = x.slice(0, start, start + 100);
    const Tile first = tj::load(part, {0}, {128});
    Tile value = first;
    for ([[maybe_unused]] const Tile trip : tj::range(2))
      for (int i = 0; i < steps; ++i) value = value % 1000 + tj::max(value % 7) + i;
    tj::assert_(tj::max(value) >= 0);
    tj::store(out, {0}, value + first * tj::load(part, {0}, {128}));
  });
  const Tensor x = counting({200}, tj::i32), out = poisoned({128}, tj::i32);
  const Numbers first = generate(128, [](int64_t i) { return i < 100 ? i + 5 : 0; });
  Numbers expected = first;
  for (int i = 0; i < 2 * steps; ++i) {
    double top = 0;
    for (const double value : expected) top = std::max(top, std::fmod(value, 7));
    for (double& value : expected) value = std::fmod(value, 1000) + top + i % steps;
  }
  const tj::Call call = tj::Call(kernel, {1}, x, out, 5).with({.warps = 4});
  call.launch(stream());
  CHECK_VALUES(out, generate(128, [&](int64_t i) { return expected[i] + first[i] * first[i]; }));
  CHECK_CONTAINS(call.compile("sm_90a").cuda(), "run_apart([&]");
}

/// Small whole numbers, so that every product and sum below is exact.
Tensor small_integers(const tj::Shape& shape, tj::DType dtype) {
  return tensor(numbers(random(shape, tj::i32, -3, 4)), shape, dtype);
}

Tile product_of(View a, View b, int64_t tm, int64_t tn) {
  Tile acc = tj::zeros({tm, tn}, tj::f32);
  for (const Tile k : tj::range(tj::num_tiles(a, 1, 32)))
    acc = tj::mma(tj::load(a, {tj::bid(0), k}, {tm, 32}), tj::load(b, {k, 0}, {32, tn}), acc);
  return acc;
}

/// For tiles and for plain integers.
template <class T> void stir(T& x, T& y, const T& bias, int steps) {
  for (int i = 0; i < steps; ++i) {
    x = (x * 3 + y + i) & 1023;
    y = (y ^ x) + bias;
  }
}

struct Engine {
  tj::DType dtype;
  int max_sm;
};
constexpr Engine engines[] = {{tj::f16, 0}, {tj::f16, 80}, {tj::f32, 0}};

TEST_CASE("a long elementwise epilogue becomes loops, with several tiles in and out") {
  constexpr int steps = 120, m = 200, n = 128;
  const tj::Kernel kernel("epilogue", [](View a, View b, View bias, View first, View second) {
    Tile x = tj::astype(product_of(a, b, 128, n), tj::i32), y = x;
    stir(x, y, tj::load(bias, {0, 0}, {1, n}), steps);
    tj::store(first, {tj::bid(0), 0}, x);
    tj::store(second, {tj::bid(0), 0}, y);
  });
  for (const auto& [dtype, max_sm] : engines) {
    const Tensor a = small_integers({m, 96}, dtype), b = small_integers({96, n}, dtype),
                 bias = small_integers({1, n}, tj::i32), first = poisoned({m, n}, tj::i32),
                 second = poisoned({m, n}, tj::i32);
    const std::vector<int> biases = bias.to_host<int>();
    Numbers xs = product(a, b), ys = xs;
    for (int i = 0; i < m * n; ++i) {
      int x = static_cast<int>(xs[i]), y = x;
      stir(x, y, biases[i % n], steps);
      xs[i] = x, ys[i] = y;
    }
    const auto call = tj::Call(kernel, {2}, a, b, bias, first, second)
                          .with({.max_sm = max_sm, .keeps_tile = true});
    call.launch(stream());
    CHECK_VALUES(first, xs);
    CHECK_VALUES(second, ys);
    const std::string cuda = call.compile("sm_90a").cuda();
    CHECK_CONTAINS(cuda, "for (int group");
    CHECK(!contains(cuda, "run_apart"));
  }
}

TEST_CASE("long runs that compute indices become loops too") {
  constexpr int steps = 400, size = 4096;
  const tj::Kernel kernel("gather", [](View table, View out) {
    Tile x = tj::arange(size), y = x;
    stir(x, y, tj::bid(0) + 7, steps);
    tj::store(out, {0}, tj::where((y & 1) == 0, tj::gather(table, {x}), -1));
  });
  const Tensor table = random({1024}), out = poisoned({size});
  const Numbers entries = numbers(table);
  const tj::Call call = tj::Call(kernel, {1}, table, out).with({.regroup = false, .warps = 8});
  call.launch(stream());
  CHECK_VALUES(out, generate(size, [&](int64_t i) {
                 int x = static_cast<int>(i), y = x;
                 stir(x, y, 7, steps);
                 return y & 1 ? -1 : entries[x];
               }));
  CHECK_CONTAINS(call.compile("sm_90a").cuda(), "for (int group");
}

TEST_CASE("a long kernel with products is cut, and rings and operands pass between its functions") {
  constexpr int steps = 260, m = 300, n = 16;
  const tj::Kernel kernel("layers", [](View a, View b, View weights, View out) {
    const Tile w = tj::load(weights, {0, 0}, {n, n});
    Tile x = product_of(a, b, 64, n);
    for (int i = 0; i < steps; ++i) {
      // Two in a row, of which NVRTC has been seen to give the second the first one's operand.
      if (i % 100 < 2)
        x = tj::mma(tj::astype(tj::minimum(tj::abs(x), 99), a.dtype()), w, x);
      else
        x = tj::minimum(x + (i % 5 - 2), tj::max(x, 1, {.keepdims = true}) - 1);
    }
    tj::store(out, {tj::bid(0), 0}, x);
  });
  for (const auto& [dtype, max_sm] : engines) {
    const Tensor a = small_integers({m, 96}, dtype), b = small_integers({96, n}, dtype),
                 weights = small_integers({n, n}, dtype), out = poisoned({m, n});
    Numbers x = product(a, b);
    for (int i = 0; i < steps; ++i) {
      if (i % 100 < 2) {
        const Numbers clipped =
            generate(m * n, [&](int64_t e) { return std::min(std::abs(x[e]), 99.0); });
        const Numbers next = product(tensor(clipped, {m, n}), weights);
        x = generate(m * n, [&](int64_t e) { return next[e] + x[e]; });
        continue;
      }
      for (auto row = x.begin(); row != x.end(); row += n) {
        const double top = *std::max_element(row, row + n);
        for (double& value : std::span(row, n)) value = std::min(value + i % 5 - 2, top - 1);
      }
    }
    const auto call = tj::Call(kernel, {5}, a, b, weights, out).with({.max_sm = max_sm});
    call.launch(stream());
    CHECK_VALUES(out, x);
    CHECK_CONTAINS(call.compile("sm_90a").cuda(), "run_apart([&]");
  }
}

TEST_CASE("random numbers between two products go through their steps one at a time") {
  const tj::Kernel kernel("dropout",
                          [](View a, View b, View out, tj::Scalar<int> seed) {
                            const Tile left = tj::load(a, {0, 0}, {128, 128});
                            Tile acc = tj::zeros({128, 128}, tj::f32);
                            for (const Tile k : tj::range(tj::num_tiles(b, 0, 128))) {
                              const Tile right = tj::load(b, {k, 0}, {128, 128}),
                                         place = tj::reshape(tj::arange(128 * 128), {128, 128}) +
                                                 k * 128 * 128,
                                         kept = tj::where(tj::random_uniform(seed, place) > 0.5,
                                                          tj::mma(left, tj::transpose(right)), 0);
                              acc = tj::mma(tj::astype(kept, tj::f16), right, acc);
                            }
                            tj::store(out, {0, 0}, acc);
                          },
                          {.keeps_tile = true});
  const Numbers values = numbers(random({256, 128}, tj::i8, -2, 3));
  const auto on = [&](tj::Device where) {
    const Tensor b = Tensor::from_host(where, values, {256, 128}, tj::f16),
                 out =
                     Tensor::from_host(where, Numbers(size_t{128} * 128, NAN), {128, 128}, tj::f32);
    const tj::Call call(kernel, {1}, b, b, out, 7);
    call.launch(where.stream());
    return std::pair(call, out);
  };
  const auto [call, expected] = on(tj::Device::cpu());
  CHECK_VALUES(on(device()).second, numbers(expected));
  CHECK(call.compile("sm_90a").report().local_bytes == 0);
}

TEST_CASE("a loop of arithmetic on 16-bit pairs keeps each element to itself") {
  constexpr int steps = 150;
  const tj::Kernel kernel("pairs",
                          [](View x, View minus_ones, View out) {
                            const Tile step = tj::load(minus_ones, {0}, {2048});
                            Tile value = tj::load(x, {0}, {2048});
                            for (int i = 0; i < steps; ++i) value = (value + step) * step;
                            tj::store(out, {0}, value);
                          },
                          {.regroup = false, .warps = 1});
  const Tensor x = counting({2048}, tj::f16), step = tensor(Numbers(2048, -1), tj::f16),
               out = poisoned({2048}, tj::f16);
  CHECK_CONTAINS(kernel.compile("sm_90a", x, step, out).report().text(), "elementwise ops became");
  kernel.launch(stream(), {1}, x, step, out);
  CHECK_VALUES(out, numbers(x));
}

} // namespace
