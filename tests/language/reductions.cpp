#include "support/testing.h"

#include <algorithm>
#include <numeric>

namespace {

using namespace test;
using tj::Tiles;

/// Applies `function` to each line of a matrix along `axis`, and lays the results out the same way.
Numbers along(const Tensor& x, int axis, const std::function<Numbers(Numbers)>& function) {
  const Numbers values = numbers(axis == 1 ? x : x.permute({1, 0}));
  const int64_t length = x.shape(axis), lines = x.shape(1 - axis);
  Numbers result;
  for (int64_t line = 0; line < lines; ++line)
    for (const double y :
         function({values.begin() + line * length, values.begin() + (line + 1) * length}))
      result.push_back(y);
  const Tensor matrix = Tensor::from_host(tj::Device::cpu(), result,
                                          {lines, static_cast<int64_t>(result.size()) / lines});
  return numbers(axis == 1 ? matrix : matrix.permute({1, 0}));
}

void for_each_shape(tj::DType dtype, const std::function<void(const Tensor&, int)>& check) {
  for (const tj::Shape& shape : {tj::Shape{2, 4}, {1, 4096}, {32, 64}, {512, 2}})
    for (const int axis : {0, 1}) {
      INFO(shape[0], "x", shape[1], " along ", axis);
      check(random(shape, dtype, -50, 50), axis);
    }
}

TEST_CASE("sum and argmax along each axis") {
  for_each_shape(tj::i32, [](const Tensor& x, int axis) {
    CHECK_VALUES(
        compute(x, [&](const Tile& x) { return tj::sum(x, axis); }),
        along(x, axis, [](Numbers v) { return Numbers{std::reduce(v.begin(), v.end())}; }));
    CHECK_VALUES(compute(x, [&](const Tile& x) { return tj::argmax(x, axis); }),
                 along(x, axis, [](Numbers v) {
                   return Numbers{double(std::max_element(v.begin(), v.end()) - v.begin())};
                 }));
  });
}

TEST_CASE("several axes, all axes and keepdims") {
  const Tensor x = counting({4, 8, 16});
  const Tensor kept = compute(x, [](const Tile& x) {
    return tj::max(x, {0, 2}, {.keepdims = true});
  });
  CHECK(kept.shape() == tj::Shape{1, 8, 1});
  CHECK_VALUES(kept, generate(8, [](int64_t i) { return 384 + 16 * i + 15; }));
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::min(x + 3); }), {3});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::argmin(tj::abs(x - 300), tj::all_axes); }),
               {300});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::sum(x > 500); }), {11});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::max(x > 500); }), {1});
  CHECK_VALUES(compute(counting({8}, tj::i64), [](const Tile& x) { return tj::prod(x + 1, -1); }),
               {40320});
}

TEST_CASE("sums of 16-bit floats accumulate in f32") {
  CHECK_VALUES(
      compute(tensor(Numbers(4096, 1), tj::bf16),
              [](const Tile& x) { return tj::sum(tj::where(tj::arange(4096) == 0, 4097 * x, x)); }),
      {8192});
  CHECK(numbers(compute(tensor(Numbers(4096, 1), tj::f16),
                        [](const Tile& x) { return tj::cumsum(x, 0); }))[3001] == 3002);
}

TEST_CASE("NaN is skipped unless asked for, and ties take the lowest index") {
  const Tensor x = tensor({NAN, INFINITY, INFINITY, NAN, NAN, NAN, 2, 2}, {4, 2});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::argmax(x, 1); }), {1, 0, 0, 0});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::argmax(x, 1, {.propagate_nan = true}); }),
               {0, 1, 0, 0});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::argmin(x, 1); }), {1, 0, 0, 0});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::max(x, 1); }),
               {INFINITY, INFINITY, NAN, 2});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::min(x, 1, {.propagate_nan = true}); }),
               {NAN, NAN, NAN, 2});
}

TEST_CASE("a user's combiner, over a tuple of different types") {
  const Tensor x = random({4, 1024}, tj::i16, 0, 1000);
  const Tensor result = compute(x, [](const Tile& x) {
    const Tiles both =
        tj::reduce({x, tj::astype(x, tj::f64)}, 1, [](const Tiles& a, const Tiles& b) {
          return Tiles{a[0] ^ b[0], a[1] + b[1]};
        });
    return both[0] + both[1] * 1024;
  });
  CHECK_VALUES(result, along(x, 1, [](const Numbers& v) {
                 int bits = 0;
                 for (const double y : v) bits ^= static_cast<int>(y);
                 return Numbers{bits + 1024 * std::reduce(v.begin(), v.end())};
               }));
}

TEST_CASE("cumsum along each axis, both ways") {
  for_each_shape(tj::i32, [](const Tensor& x, int axis) {
    CHECK_VALUES(compute(x, [&](const Tile& x) { return tj::cumsum(x, axis); }),
                 along(x, axis, [](Numbers v) {
                   std::partial_sum(v.begin(), v.end(), v.begin());
                   return v;
                 }));
    CHECK_VALUES(compute(x, [&](const Tile& x) { return tj::cumsum(x, axis, {.reverse = true}); }),
                 along(x, axis, [](Numbers v) {
                   std::partial_sum(v.rbegin(), v.rend(), v.rbegin());
                   return v;
                 }));
  });
  CHECK_VALUES(compute(counting({4}), [](const Tile& x) { return tj::cumprod(x + 1, 0); }),
               {1, 2, 6, 24});
}

TEST_CASE("a scan keeps the order of its operands") {
  // The recurrence h = a h + b, as a composition of affine maps.
  const Tensor a = random({2048}, tj::u32, 0, 4e9), b = random({2048}, tj::u32, 0, 4e9);
  const Tensor result = compute({a, b}, [](const Tiles& x) {
    return tj::scan(x, 0, [](const Tiles& f, const Tiles& g) {
      return Tiles{f[0] * g[0], f[1] * g[0] + g[1]};
    })[1];
  });
  const std::vector<uint32_t> factors = a.to_host<uint32_t>(), terms = b.to_host<uint32_t>();
  uint32_t state = 0;
  CHECK_VALUES(result,
               generate(2048, [&](int64_t i) { return state = factors[i] * state + terms[i]; }));
}

TEST_CASE("sort is stable along either axis") {
  for (const int axis : {0, 1}) {
    const Tensor x = random({16, 256}, axis ? tj::f16 : tj::i8, -9, 9);
    CHECK_VALUES(compute(x, [&](const Tile& x) { return tj::sort(x, axis); }),
                 along(x, axis, [](Numbers v) {
                   std::sort(v.begin(), v.end());
                   return v;
                 }));
    CHECK_VALUES(
        compute(x, [&](const Tile& x) { return tj::argsort(x, axis, {.descending = true}); }),
        along(x, axis, [](const Numbers& v) {
          Numbers order = generate(static_cast<int64_t>(v.size()), [](int64_t i) { return i; });
          std::stable_sort(order.begin(), order.end(),
                           [&](double i, double j) { return v[size_t(i)] > v[size_t(j)]; });
          return order;
        }));
  }
}

TEST_CASE("NaN sorts last, and topk takes the largest") {
  const Tensor x = tensor({3, NAN, -INFINITY, 7, 7, -1, 0, INFINITY}, tj::f64);
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::sort(x, 0); }),
               {-INFINITY, -1, 0, 3, 7, 7, INFINITY, NAN});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::topk(x, 4, 0).values; }),
               {INFINITY, 7, 7, 3});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::topk(x, 4, 0).indices; }), {7, 3, 4, 0});
}

TEST_CASE("topk agrees with a stable sort, for every kind of key") {
  struct Case {
    tj::DType dtype;
    tj::Shape shape;
    int axis;
    int64_t k;
  };
  for (const Case& one : {Case{tj::f32, {1, 3000}, 1, 50},
                          {tj::bf16, {600, 3}, 0, 5},
                          {tj::u32, {2, 100}, 1, 1},
                          {tj::i8, {3, 40}, 1, 17},
                          {tj::i64, {2, 24}, 1, 3}}) {
    CAPTURE(one.dtype);
    Numbers given = numbers(random(one.shape, tj::i8, one.dtype == tj::u32 ? 0 : -99, 99));
    if (one.dtype >= tj::f16) given[1] = NAN, given[7] = -INFINITY, given[9] = -0.0;
    const Tensor x = tensor(given, one.shape, one.dtype);
    const auto best = [&](bool wants_positions) {
      return along(x, one.axis, [&](const Numbers& v) {
        Numbers order = generate(std::ssize(v), [](int64_t i) { return i; });
        std::stable_sort(order.begin(), order.end(), [&](double i, double j) {
          return !std::isnan(v[size_t(i)]) && !(v[size_t(i)] <= v[size_t(j)]);
        });
        return generate(
            one.k, [&](int64_t i) { return wants_positions ? order[i] : v[size_t(order[i])]; });
      });
    };
    CHECK_VALUES(compute(x, [&](const Tile& x) { return tj::topk(x, one.k, one.axis).indices; }),
                 best(true));
    CHECK_VALUES(compute(x, [&](const Tile& x) { return tj::topk(x, one.k, one.axis).values; }),
                 best(false));
  }
}

TEST_CASE("a descending sort keeps the ends of each type") {
  const auto falling = [](const Tile& x) { return tj::sort(x, 0, {.descending = true}); };
  CHECK_VALUES(compute(tensor({-2, NAN, INFINITY, 0, -INFINITY}, tj::f16), falling),
               {INFINITY, 0, -2, -INFINITY, NAN});
  CHECK_VALUES(compute(tensor({0, UINT32_MAX, 5}, tj::u32), falling), {UINT32_MAX, 5, 0});
  CHECK_VALUES(compute(tensor({0, 1, 0}, tj::bool_), falling), {1, 0, 0});
}

TEST_CASE("histogram counts what lies in its bins") {
  for (const auto& [dtype, rows, bins] :
       {std::tuple(tj::i32, 24, 256), {tj::i8, 1, 10}, {tj::i64, 3, 1}}) {
    const Tensor x = random({5 * rows, 100}, dtype, -5, 120), out = poisoned({5, bins}, tj::i32);
    run(
        {5},
        [](View x, View out, int rows, int bins) {
          tj::store(out, {tj::bid(0), 0},
                    tj::histogram(tj::load(x, {tj::bid(0), 0}, {rows, 100}), bins));
        },
        x, out, rows, bins);
    Numbers expected(5L * bins);
    const std::vector<int> values = x.to_host<int>();
    for (int i = 0; i < std::ssize(values); ++i)
      if (values[i] >= 0 && values[i] < bins) ++expected[i / (rows * 100) * bins + values[i]];
    CHECK_VALUES(out, expected);
  }
  const auto refusal = [](tj::DType dtype, int bins) {
    return error_of([&] {
      compute(tensor({1}, dtype), [&](const Tile& x) { return tj::histogram(x, bins); });
    });
  };
  CHECK_CONTAINS(refusal(tj::f32, 4), "histogram counts integers, not f32");
  CHECK_CONTAINS(refusal(tj::i32, 0), "1 to 8192 bins");
}

TEST_CASE("two reductions and a transpose share scratch in a loop") {
  const Tensor x = random({64, 64}, tj::i32, 0, 9);
  const Tensor result = compute(x, [](Tile x) {
    for ([[maybe_unused]] const Tile trip : tj::range(3))
      x = (tj::transpose(x) + tj::sum(x, 0) + tj::max(x, 0)) % 101;
    return x;
  });
  Numbers now = numbers(x);
  for (int trip = 0; trip < 3; ++trip)
    now = generate(4096, [&](int64_t i) {
      const Numbers column = generate(64, [&](int64_t row) { return now[row * 64 + i % 64]; });
      return std::fmod(now[i % 64 * 64 + i / 64] + std::reduce(column.begin(), column.end()) +
                           *std::max_element(column.begin(), column.end()),
                       101);
    });
  CHECK_VALUES(result, now);
}

TEST_CASE("the largest tile") {
  const Tensor x = random({4, 65536}, tj::i32, 0, 9);
  const Numbers expected =
      along(x, 1, [](Numbers v) { return Numbers{std::reduce(v.begin(), v.end())}; });
  for (const bool regroup : {true, false})
    CHECK_VALUES(compute(x, [](const Tile& x) { return tj::sum(x, 1); }, {.regroup = regroup}),
                 expected);
}

} // namespace
