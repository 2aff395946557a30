// Tiles whose extents are no powers of two. Each tensor is larger than its tile, so that a dead
// element would show if anything saw it.
#include "support/references.h"

#include <algorithm>
#include <numeric>

namespace {

using namespace test;
using tj::Shape;

/// A tile of small integers, what `function` makes of it, and nothing else written.
struct Case {
  Case(int64_t rows, int64_t columns) : rows(rows), columns(columns) {}

  double at(int64_t i, int64_t j) const { return values[i * (columns + 9) + j]; }
  Numbers row(int64_t i) const {
    return generate(columns, [&](int64_t j) { return at(i, j); });
  }

  void check(const Shape& shape, const std::function<Tile(Tile)>& function,
             const std::function<double(int64_t, int64_t)>& expected, double tolerance = 0) const {
    const Tensor out = poisoned({shape[0] + 3, shape[1] + 5});
    run(
        {1},
        [&](View x, View out) {
          const Tile y = function(tj::load(x, {0, 0}, {rows, columns}));
          CHECK(y.shape() == shape);
          tj::store(out, {0, 0}, tj::astype(y, tj::f32));
        },
        tensor(values, {rows + 2, columns + 9}), out);
    CHECK_VALUES(out,
                 generate(out.size(),
                          [&](int64_t n) {
                            const int64_t i = n / out.shape(1), j = n % out.shape(1);
                            return i < shape[0] && j < shape[1] ? expected(i, j) : poison(tj::f32);
                          }),
                 tolerance);
  }

  int64_t rows, columns;
  Numbers values = generate((rows + 2) * (columns + 9),
                            [](int64_t i) { return static_cast<double>(i * 7919 % 101) - 150; });
};

double total(const Numbers& x) { return std::accumulate(x.begin(), x.end(), 0.0); }

TEST_CASE("reductions and scans see just the live elements") {
  for (const Case& x : {Case(3, 17), Case(1, 1100)}) {
    const int64_t n = x.columns;
    x.check(
        {x.rows, n}, [&](const Tile& t) { return t - tj::sum(t, 1, keep) / n; },
        [&](int64_t i, int64_t j) { return x.at(i, j) - total(x.row(i)) / double(n); }, 1e-5);
    x.check(
        {x.rows, 2},
        [](const Tile& t) {
          return tj::cat(tj::max(t, 1, keep), tj::astype(tj::argmax(t, 1, keep), tj::f32), 1);
        },
        [&](int64_t i, int64_t j) {
          const Numbers row = x.row(i);
          const auto top = std::max_element(row.begin(), row.end());
          return j ? double(top - row.begin()) : *top;
        });
    x.check(
        {x.rows, n}, [](const Tile& t) { return tj::cumsum(t, 1, {.reverse = true}); },
        [&](int64_t i, int64_t j) {
          const Numbers row = x.row(i);
          return std::accumulate(row.begin() + j, row.end(), 0.0);
        });
  }
  const Case x(5, 6);
  x.check(
      {1, 1},
      [](const Tile& t) {
        const Tile position = tj::reshape(tj::arange(30), {5, 6});
        return tj::argmax(t * 0 - tj::abs(position - 22), tj::all_axes, keep);
      },
      [](int64_t, int64_t) { return 22; });
}

TEST_CASE("sort and topk of any length") {
  for (const Case& x : {Case(3, 11), Case(2, 300)}) {
    const auto sorted = [&](int64_t i, int64_t j) {
      Numbers row = x.row(i);
      std::sort(row.begin(), row.end());
      return row[j];
    };
    x.check(
        {x.rows, x.columns}, [](const Tile& t) { return tj::sort(t, 1); }, sorted);
    x.check(
        {x.rows, 5}, [](const Tile& t) { return tj::topk(t, 5, 1).values; },
        [&](int64_t i, int64_t j) { return sorted(i, x.columns - 1 - j); });
  }
}

TEST_CASE("reshape, cat, extract, insert and flip count live elements") {
  const Case x(6, 20);
  for (const Shape& shape : {Shape{3, 40}, {24, 5}, {15, 8}})
    x.check(
        shape,
        [&](const Tile& t) {
          return tj::reshape(t, {shape[0], -1});
        },
        [&](int64_t i, int64_t j) {
          return x.at((i * shape[1] + j) / 20, (i * shape[1] + j) % 20);
        });
  for (const int64_t width : {4, 7})
    x.check(
        {6, 20 + width},
        [&](const Tile& t) {
          return tj::cat(t, -tj::extract(t, {0, 1}, {6, width}), 1);
        },
        [&](int64_t i, int64_t j) { return j < 20 ? x.at(i, j) : -x.at(i, j - 20 + width); });
  for (const int64_t width : {8, 9}) {
    x.check(
        {4, width},
        [&](const Tile& t) {
          return tj::extract(t, {1, 2}, {4, width});
        },
        [&](int64_t i, int64_t j) {
          return i < 2 && 2 * width + j < 20 ? x.at(4 + i, 2 * width + j) : 0;
        });
    x.check(
        {6, 20},
        [&](const Tile& t) {
          return tj::insert(t, {1, 1}, -tj::extract(t, {0, 0}, {3, width}));
        },
        [&](int64_t i, int64_t j) {
          return i >= 3 && j / width == 1 ? -x.at(i - 3, j - width) : x.at(i, j);
        });
  }
  x.check(
      {6, 20}, [](const Tile& t) { return tj::flip(t, 1); },
      [&](int64_t i, int64_t j) { return x.at(i, 19 - j); });
}

TEST_CASE("dead elements are not counted, asserted on or divided by") {
  const Tensor count = Tensor::zeros(device(), {1}, tj::i32);
  run(
      {2},
      [](View count) {
        const Tile left = 37 - tj::arange(37);
        tj::assert_(left > 0, "a dead element");
        tj::atomic_add(count, {left * 0}, left / left);
      },
      count);
  CHECK_VALUES(count, Numbers{74});
}

TEST_CASE("tiles step by their own extent, whether they are packed or split") {
  for (const auto& [length, width] : {std::pair(30'000, 3), {70'000, 20'000}}) {
    const Tensor x = counting({length}), out = poisoned({length});
    run(
        {tj::cdiv(length, width)},
        [](View x, View out, int width) {
          tj::store(out, {tj::bid(0)}, tj::load(x, {tj::bid(0)}, {width}) - tj::arange(width));
        },
        x, out, width);
    CHECK_VALUES(out, generate(length, [w = width](int64_t i) { return i / w * w; }));
  }
}

const tj::Kernel any_product("product",
                             [](View a, View b, View c, int m, int n, int k) {
                               Tile acc = tj::zeros({m, n}, tj::f32);
                               for (const Tile step : tj::range(tj::num_tiles(a, 1, k)))
                                 acc = tj::mma(tj::load(a, {tj::bid(0), step}, {m, k}),
                                               tj::load(b, {step, tj::bid(1)}, {k, n}), acc);
                               tj::store(c, {tj::bid(0), tj::bid(1)}, acc);
                             },
                             {.keeps_tile = true});

TEST_CASE("products of any shape") {
  for (const auto& [m, n, k] :
       {std::array{192, 96, 64}, {64, 176, 48}, {104, 64, 80}, {20, 13, 21}})
    for (const bool by_rows : {true, false}) {
      const Tensor a = matrix(m + 8, 2 * k, tj::f16), b = matrix(2 * k, n + 8, tj::f16, by_rows),
                   c = poisoned({m + 8, n + 8});
      any_product.launch(stream(), {2, 2}, a, b, c, m, n, k);
      CHECK_VALUES(c, product(a, b), 1e-4);
    }
}

TEST_CASE("integer products whose N is an odd multiple of 8") {
  for (const int n : {24, 40, 56, 104}) {
    const Tensor a = matrix(64, 128, tj::i8), b = matrix(128, 2 * n, tj::i8, false),
                 c = poisoned({64, 2 * n}, tj::i32);
    const tj::Kernel kernel("integers",
                            [n](View a, View b, View c) {
                              Tile acc = tj::zeros({64, n}, tj::i32);
                              for (const Tile k : tj::range(tj::num_tiles(a, 1, 64)))
                                acc = tj::mma(tj::load(a, {0, k}, {64, 64}),
                                              tj::load(b, {k, tj::bid(0)}, {64, n}), acc);
                              tj::store(c, {0, tj::bid(0)}, acc);
                            },
                            {.keeps_tile = true});
    kernel.launch(stream(), {2}, a, b, c);
    CHECK_CONTAINS(kernel.compile("sm_90a", a, b, c).ptx(), "wgmma");
    CHECK_VALUES(c, product(a, b));
  }
}

TEST_CASE("what is dead takes no instructions, warps or ring bytes") {
  const auto square = [] { return blank({1536, 1536}); };
  const tj::CompiledKernel built =
      tj::Call(any_product, {8, 16}, square(), square().permute({1, 0}),
               Tensor::empty(tj::Device::cpu(), {1536, 1536}, tj::f32), 192, 96, 64)
          .compile("sm_90a");
  CHECK_CONTAINS(built.ir(), "tile<192x96xf32>");
  CHECK_CONTAINS(built.cuda(), "m64n96k16");
  const tj::Report report = built.report();
  CHECK_CONTAINS(report.text(), " x 36864 bytes");
  CHECK(report.threads / 128 == 3);
  CHECK(report.registers < 100);
  for (const tj::AccessReport& access : report.accesses) CHECK(access.vector_bytes == 16);
}

} // namespace
