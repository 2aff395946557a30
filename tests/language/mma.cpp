#include "support/references.h"

namespace {

using namespace test;
using tj::Tiles;

const tj::Kernel matmul("matmul", [](View a, View b, View c, int tm, int tn, int tk,
                                     tj::DType sum) {
  const Tile i = tj::bid(0), j = tj::bid(1);
  Tile acc = tj::zeros({tm, tn}, sum);
  for (const Tile k : tj::range(tj::num_tiles(a, 1, tk)))
    acc = tj::mma(tj::load(a, {i, k}, {tm, tk}), tj::load(b, {k, j}, {tk, tn}), acc);
  tj::store(c, {i, j}, tj::astype(acc, c.dtype()));
});

void check_matmul(const Tensor& a, const Tensor& b, const Tensor& c, std::array<int, 3> tile,
                  tj::KernelOptions options = {}) {
  const tj::DType sum = a.dtype() < tj::f8e4m3 ? tj::i32 : a.dtype() == tj::f64 ? tj::f64 : tj::f32;
  INFO(a.dtype(), " ", a.shape(0), "x", b.shape(1), "x", a.shape(1), " in ", tile[0], "x", tile[1],
       "x", tile[2], ", max_sm ", options.max_sm, ", strides ", a.strides()[0], " ",
       b.strides()[0]);
  matmul.with(options).launch(stream(),
                              {tj::cdiv(c.shape(0), tile[0]), tj::cdiv(c.shape(1), tile[1])}, a, b,
                              c, tile[0], tile[1], tile[2], sum);
  // Hopper's fp8 tensor cores keep fewer bits of a sum than f32 has.
  const bool is_coarse =
      tj::size_of(c.dtype()) == 2 || a.dtype() == tj::f8e4m3 || a.dtype() == tj::f8e5m2;
  CHECK_VALUES(c, product(a, b), is_coarse ? 8e-3 : 2e-5);
}

TEST_CASE("every major order, on each generation's instructions") {
  for (const int max_sm : {0, 80, 75})
    for (int order = 0; order < 4; ++order)
      check_matmul(matrix(136, 152, tj::f16, order & 1), matrix(152, 72, tj::f16, order & 2),
                   order == 2 ? poisoned({72, 136}, tj::f16).permute({1, 0})
                              : poisoned({136, 72}, tj::f16),
                   {64, 64, 64}, {.max_sm = max_sm});
}

TEST_CASE("every type") {
  for (const tj::DType dtype :
       {tj::bf16, tj::tf32, tj::f8e4m3, tj::f8e5m2, tj::i8, tj::u8, tj::i32, tj::f32, tj::f64})
    for (const auto& [max_sm, b_by_rows] :
         {std::pair(0, false), {0, true}, {80, false}, {75, true}}) {
      const double size = dtype < tj::f8e4m3 ? 100 : 1;
      check_matmul(matrix(70, 80, dtype, true, size), matrix(80, 48, dtype, b_by_rows, size),
                   poisoned({70, 48}, dtype < tj::f8e4m3 ? tj::i32 : tj::f32), {64, 32, 32},
                   {.max_sm = max_sm});
    }
}

TEST_CASE("every tile shape") {
  const Tensor a = matrix(264, 80, tj::f16), b = matrix(80, 264, tj::f16);
  for (const auto& tile : {std::array{128, 256, 64},
                           {256, 128, 32},
                           {128, 128, 128},
                           {64, 256, 16},
                           {64, 8, 16},
                           {64, 16, 32},
                           {16, 64, 64},
                           {32, 32, 16},
                           {256, 256, 32}})
    check_matmul(a, b, poisoned({264, 264}, tj::f16), tile);
  for (const auto& tile : {std::array{1, 1, 1}, {2, 8, 4}, {16, 4, 8}})
    check_matmul(matrix(5, 9, tj::f16), matrix(9, 10, tj::f16), poisoned({5, 10}), tile);
  for (const auto& tile : {std::array{16, 16, 16}, {128, 128, 16}, {4, 128, 64}})
    check_matmul(matrix(130, 40, tj::f32, tile[0] != 16), matrix(40, 132, tj::f32),
                 poisoned({130, 132}), tile);
}

TEST_CASE("any number of warps") {
  for (const int warps : {1, 4, 16, 32})
    check_matmul(matrix(128, 64, tj::f16), matrix(64, 128, tj::f16), poisoned({128, 128}),
                 {128, 128, 32}, {.warps = warps});
}

TEST_CASE("operands that TMA cannot take") {
  check_matmul(matrix(70, 101, tj::f16), matrix(101, 99, tj::f16), poisoned({70, 99}, tj::f16),
               {64, 64, 32});
  check_matmul(matrix(70, 100, tj::f16), matrix(100, 98, tj::f16), poisoned({70, 98}, tj::f16),
               {64, 64, 32});
  check_matmul(matrix(70, 256, tj::f16).slice(1, 130, 231), matrix(101, 64, tj::f16),
               poisoned({70, 64}), {128, 64, 32});
  check_matmul(matrix(64, 64, tj::f16).slice(0, 63, -1, -1),
               matrix(64, 128, tj::f16).slice(1, 0, 128, 2), poisoned({64, 64}), {64, 64, 32});
  check_matmul(matrix(1, 1, tj::f16), matrix(1, 1, tj::f16), poisoned({1, 1}, tj::f16),
               {128, 256, 64});
  check_matmul(matrix(3, 0, tj::f16), matrix(0, 8, tj::f16), poisoned({3, 8}), {64, 64, 64});
}

TEST_CASE("a store into some of the columns leaves the others alone") {
  for (const int columns : {466, 464}) {
    const Tensor whole = poisoned({64, 512}, tj::i8);
    check_matmul(matrix(64, 32, tj::i8, true, 2), matrix(32, columns, tj::i8, false, 2),
                 whole.slice(1, 0, columns), {64, 128, 32});
    CHECK_VALUES(whole.slice(1, columns, 512), Numbers(64L * (512 - columns), poison(tj::i8)));
  }
}

TEST_CASE("short pipelines, where each step loads an index and then the tile it names") {
  const Tensor a = matrix(64, 160, tj::f16), b = matrix(160, 64, tj::f16);
  for (const auto& [max_sm, stages] : {std::pair(0, 4), {0, 1}, {80, 4}}) {
    const tj::Kernel kernel(
        "indirect",
        [](View a, View b, View steps, View c) {
          Tile acc = tj::ones({64, 64}, tj::f32);
          for (const Tile step : tj::range(steps.shape(0))) {
            const Tile k = tj::load(steps, {step}, {1});
            acc = tj::mma(tj::load(a, {0, k}, {64, 32}), tj::load(b, {k, 0}, {32, 64}), acc);
          }
          tj::store(c, {tj::bid(0), 0}, acc);
        },
        {.stages = stages, .max_sm = max_sm});
    for (const int trips : {0, 1, 2, 3, 5}) {
      const Tensor c = poisoned({5L * 64, 64});
      kernel.launch(stream(), {5}, a, b,
                    tensor(generate(trips, [&](int64_t i) { return trips - 1 - i; }), tj::i32), c);
      const Numbers once = product(a.slice(1, 0, 32L * trips), b.slice(0, 0, 32L * trips));
      CHECK_VALUES(c, generate(c.size(), [&](int64_t i) { return 1 + once[i % 4096]; }), 2e-5);
    }
  }
}

TEST_CASE("operands computed in registers, transposed, and used twice") {
  const Tensor x = matrix(64, 64, tj::f16), w = matrix(64, 64, tj::i8, true, 5);
  for (const int max_sm : {0, 80}) {
    const auto result = [&](const std::function<Tile(Tile, Tile, Tile)>& function) {
      return compute(
          {x, w},
          [&](const Tiles& t) {
            return function(t[0], tj::astype(t[1], tj::f16), tj::zeros({64, 64}, tj::f32));
          },
          {.max_sm = max_sm});
    };
    CHECK_VALUES(result([](const Tile& x, const Tile&, const Tile& zero) {
                   return tj::mma(x, tj::transpose(x), zero);
                 }),
                 product(x, x.permute({1, 0})), 2e-5);
    CHECK_VALUES(result([](const Tile& x, const Tile& w, const Tile& zero) {
                   return tj::mma(tj::transpose(x), w, zero);
                 }),
                 product(x.permute({1, 0}), w), 2e-5);
    const Tensor squared = tensor(product(w, w), {64, 64});
    const auto square = [](const Tile& w, const Tile& zero) {
      return tj::astype(tj::mma(w, w, zero), tj::f16);
    };
    CHECK_VALUES(result([&](const Tile&, const Tile& w, const Tile& zero) {
                   return tj::mma(square(w, zero), w, zero);
                 }),
                 product(squared, w));
    CHECK_VALUES(result([&](const Tile&, const Tile& w, const Tile& zero) {
                   return tj::mma(w, square(w, zero), zero);
                 }),
                 product(w, squared));
  }
}

TEST_CASE("an epilogue with a bias, an activation and a row reduction") {
  const Tensor a = matrix(128, 64, tj::f16), b = matrix(64, 128, tj::f16), bias = random({128});
  const Numbers sums = product(a, b), shifts = numbers(bias);
  Numbers expected(128);
  for (size_t i = 0; i < sums.size(); ++i)
    expected[i / 128] += std::max(sums[i] + shifts[i % 128], 0.0);
  for (const int max_sm : {0, 80})
    CHECK_VALUES(
        compute({a, b, bias},
                [](const Tiles& t) {
                  return tj::sum(
                      tj::maximum(tj::mma(t[0], t[1], tj::zeros({128, 128}, tj::f32)) + t[2], 0),
                      1);
                },
                {.max_sm = max_sm}),
        expected, 2e-5);
}

TEST_CASE("a loop of two chained products, with any number of trips and stages") {
  // out = the sum over j of 2^(j + 1 - trips) · relu(x·first_j)·second_j
  const tj::Kernel chain("chain", [](View x, View first, View second, View out, View tops,
                                     tj::Scalar<int> trips, int tm) {
    const Tile rows = tj::load(x, {tj::bid(0), 0}, {tm, 32});
    Tile acc = tj::full({tm, 64}, 1, tj::f32), top = tj::zeros({tm}, tj::f32);
    for (const Tile j : tj::range(trips)) {
      const Tile hidden =
          tj::mma(rows, tj::load(first, {0, j}, {32, 64}), tj::zeros({tm, 64}, tj::f32));
      top = tj::maximum(top, tj::max(hidden, 1));
      acc = tj::mma(tj::astype(tj::maximum(hidden, 0), tj::f16), tj::load(second, {j, 0}, {64, 64}),
                    acc * 0.5);
    }
    tj::store(out, {tj::bid(0), 0}, acc);
    tj::store(tops, {tj::bid(0)}, top);
  });
  const Tensor x = matrix(330, 32, tj::f16), first = matrix(32, 320, tj::f16),
               second = matrix(320, 64, tj::f16);
  const Numbers hidden = product(x, first), rounded = numbers(tensor(hidden, tj::f16)),
                weights = numbers(second);
  for (const auto& [tm, stages] : {std::pair(128, 0), {128, 1}, {64, 2}})
    for (const int trips : {0, 1, 2, 5}) {
      const Tensor out = poisoned({330, 64}), tops = poisoned({330});
      const tj::Call call =
          tj::Call(chain, {tj::cdiv(330, tm)}, x, first, second, out, tops, trips, tm)
              .with({.stages = stages});
      call.launch(stream());
      CHECK_VALUES(out,
                   generate(out.size(),
                            [&, n = trips](int64_t i) {
                              double sum = std::ldexp(1, -n);
                              for (int k = 0; k < 64 * n; ++k)
                                sum += std::ldexp(std::max(rounded[i / 64 * 320 + k], 0.0) *
                                                      weights[k * 64 + i % 64],
                                                  k / 64 + 1 - n);
                              return sum;
                            }),
                   1e-2);
      CHECK_VALUES(tops,
                   generate(330,
                            [&, n = trips](int64_t i) {
                              double top = 0;
                              for (int k = 0; k < 64 * n; ++k)
                                top = std::max(top, hidden[i * 320 + k]);
                              return top;
                            }),
                   1e-5);
      CHECK_CONTAINS(call.compile("sm_90a").report().text(), "a trip late");
    }
}

TEST_CASE("a residual of any type and order is added, through a ring or whole vectors") {
  const tj::Kernel kernel("residual", [](View a, View b, View residual, View out) {
    const Tile i = tj::bid(0), j = tj::bid(1);
    Tile acc = tj::zeros({128, 128}, tj::f32);
    for (const Tile k : tj::range(tj::num_tiles(a, 1, 64)))
      acc = tj::mma(tj::load(a, {i, k}, {128, 64}), tj::load(b, {k, j}, {64, 128}), acc);
    tj::store(
        out, {i, j},
        tj::astype(acc + tj::astype(tj::load(residual, {i, j}, {128, 128}), tj::f32), out.dtype()));
  });
  const Tensor a = matrix(272, 136, tj::f16), b = matrix(136, 144, tj::f16);
  for (const auto& [dtype, by_rows, given] : {std::tuple(tj::f16, true, tj::KernelOptions()),
                                              {tj::f16, false, {.stages = 1}},
                                              {tj::i8, true, {}},
                                              {tj::f32, true, {}},
                                              {tj::f16, true, {.max_sm = 80}},
                                              {tj::f32, true, {.max_sm = 80}}}) {
    const Tensor residual = matrix(272, 144, dtype, by_rows, 9),
                 out = poisoned({272, 144}, dtype == tj::i8 ? tj::f32 : dtype);
    tj::KernelOptions options = given;
    options.keeps_tile = true;
    const tj::Call call = tj::Call(kernel, {3, 2}, a, b, residual, out).with(options);
    call.launch(stream());
    Numbers expected = product(a, b);
    std::transform(expected.begin(), expected.end(), numbers(residual).begin(), expected.begin(),
                   std::plus());
    CHECK_VALUES(out, expected, 1e-3);
    const tj::Report report = call.compile("sm_90a").report();
    CHECK(report.conversions.empty());
    for (const tj::AccessReport& access : report.accesses)
      if (access.argument == 2 && dtype != tj::f32 && !options.max_sm) CHECK(access.path == "TMA");
    for (const tj::AccessReport& access : report.accesses) CHECK(access.vector_bytes == 16);
  }
}

TEST_CASE("two tiles of a batch follow the product, for any tile and any number of trips") {
  const tj::Kernel kernel(
      "gated", [](View a, View b, View gate, View shift, View out, int tm, int tn) {
        const Tile i = tj::bid(0), j = tj::bid(1);
        const auto own = [&](const View& x) {
          return tj::reshape(tj::load(x, {1, i, j}, {1, tm, tn}), {tm, tn});
        };
        Tile acc = tj::zeros({tm, tn}, tj::f32);
        for (const Tile k : tj::range(tj::num_tiles(a, 1, 64) - i))
          acc = tj::mma(tj::load(a, {i, k}, {tm, 64}), tj::load(b, {k, j}, {64, tn}), acc);
        tj::store(out, {i, j}, tj::astype(acc * own(gate) + own(shift), out.dtype()));
      });
  constexpr int m = 300, n = 264, k = 128;
  const Tensor a = matrix(m, k, tj::f16), b = matrix(k, n, tj::f16);
  const Tensor gate = random({2, m, n}, tj::f16), shift = random({2, m, n}, tj::bf16);
  const Numbers left = numbers(a), right = numbers(b), gates = numbers(gate),
                shifts = numbers(shift);
  for (const auto& tile : {std::array{64, 256}, {256, 64}, {64, 32}, {128, 256}}) {
    INFO(tile[0], "x", tile[1]);
    const Tensor out = poisoned({m, n});
    kernel.launch(stream(), {tj::cdiv(m, tile[0]), tj::cdiv(n, tile[1])}, a, b, gate, shift, out,
                  tile[0], tile[1]);
    CHECK_VALUES(out,
                 generate(m * n,
                          [&](int64_t e) {
                            double sum = 0;
                            for (int64_t l = 0; l < k - e / n / tile[0] * 64; ++l)
                              sum += left[e / n * k + l] * right[l * n + e % n];
                            return sum * gates[m * n + e] + shifts[m * n + e];
                          }),
                 1e-4);
  }
}

TEST_CASE("batches") {
  for (const tj::DType dtype : {tj::f16, tj::f32}) {
    const Tensor a = random({8, 16, 32}, dtype), b = random({8, 32, 8}, dtype),
                 one = random({32, 8}, dtype);
    const auto multiply = [](const Tiles& t) {
      return tj::mma(t[0], t[1], tj::zeros({8, 16, 8}, tj::f32));
    };
    CHECK_VALUES(compute({a, b}, multiply), product(a, b), 2e-5);
    CHECK_VALUES(compute({a, one}, multiply), product(tensor(numbers(a), {128, 32}), one), 2e-5);
  }
}

TEST_CASE("f32 is true f32") {
  const Tensor identity = tensor(generate(4096, [](int64_t i) { return i % 65 == 0; }), {64, 64}),
               x = tensor(Numbers(4096, 1 + 0x1p-12), {64, 64});
  CHECK_VALUES(compute({identity, x},
                       [](const Tiles& t) {
                         return tj::mma(t[0], t[1], tj::zeros({64, 64}, tj::f32));
                       }),
               numbers(x));
}

TEST_CASE("an operand of bytes is widened in registers, on either side and in either order") {
  for (const tj::DType stored : {tj::i8, tj::f8e4m3})
    for (const bool is_left : {false, true})
      for (const bool is_turned : {false, true}) {
        CAPTURE(is_left);
        CAPTURE(is_turned);
        const int64_t m = is_left ? 64 : 16, n = is_left ? 16 : 64;
        const auto operand = [&](int64_t rows, int64_t columns, bool is_bytes) {
          if (!is_bytes) return matrix(rows, columns, tj::f16);
          return is_turned ? random({columns, rows}, stored, -4, 4).permute({1, 0})
                           : random({rows, columns}, stored, -4, 4);
        };
        const Tensor a = operand(m, 192, is_left), b = operand(192, n, !is_left),
                     c = poisoned({m, n});
        const tj::Kernel kernel("widened",
                                [=](View a, View b, View c) {
                                  Tile acc = tj::zeros({m, n}, tj::f32);
                                  for (const Tile k : tj::range(tj::num_tiles(a, 1, 64)))
                                    acc = tj::mma(tj::astype(tj::load(a, {0, k}, {m, 64}), tj::f16),
                                                  tj::astype(tj::load(b, {k, 0}, {64, n}), tj::f16),
                                                  acc);
                                  tj::store(c, {0, 0}, acc);
                                },
                                {.max_sm = 89, .keeps_tile = true});
        kernel.launch(stream(), {1}, a, b, c);
        CHECK_VALUES(c, product(a, b), 1e-4);
      }
}

} // namespace
