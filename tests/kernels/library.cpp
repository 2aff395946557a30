#include "support/references.h"
#include "tilejit/kernels.h"

#include <numeric>

namespace {

using namespace test;
namespace kernels = tj::kernels;

Numbers by_rows(const Tensor& x, const std::function<Numbers(Numbers)>& function) {
  const Numbers values = numbers(x);
  Numbers result;
  for (int64_t row = 0, width = x.shape(1); row < x.shape(0); ++row)
    for (const double y :
         function({values.begin() + row * width, values.begin() + (row + 1) * width}))
      result.push_back(y);
  return result;
}

double mean_square(const Numbers& v) {
  return std::inner_product(v.begin(), v.end(), v.begin(), 0.0) / static_cast<double>(v.size());
}

Numbers sum_of(const Tensor& a, const Tensor& b) {
  const Numbers x = numbers(a), y = numbers(b);
  return generate(a.size(), [&](int64_t i) { return static_cast<float>(x[i] + y[i]); });
}

void check_add(const tj::Shape& shape,
               const std::function<kernels::Call(Tensor, Tensor, Tensor)>& call) {
  for (const bool regroup : {true, false}) {
    const Tensor a = random(shape), b = random(shape), out = poisoned(shape);
    call(a, b, out).with({.regroup = regroup}).launch(stream());
    CHECK_VALUES(out, sum_of(a, b));
  }
}

TEST_CASE("add") {
  check_add({5001}, [](auto... t) { return kernels::add(t...); });
  check_add({37, 300}, [](auto... t) { return kernels::add(t...); });
  check_add({2, 9001}, [](auto... t) { return kernels::add(t..., {1, 65536}); });
  check_add({300, 50}, [](auto... t) { return kernels::add_by_lanes(t...); });
  check_add({50, 300}, [](auto... t) { return kernels::add_by_lanes(t.permute({1, 0})...); });
  for (const auto axes : {kernels::TiledAxes::inner, kernels::TiledAxes::outer})
    check_add({5, 20, 3, 72}, [&](auto... t) { return kernels::add_4d(t..., axes); });
}

TEST_CASE("copy and transpose, in tiles of any shape") {
  const Tensor x = random({200, 136}, tj::f16);
  for (const tj::Shape& tile :
       {tj::Shape{}, {1, 16}, {16, 1}, {4, 4}, {1024, 1}, {64, 1024}, {16384, 1}, {2, 8192}}) {
    const Tensor same = poisoned({200, 136}, tj::f16), turned = poisoned({136, 200}, tj::f16);
    kernels::copy(x, same, tile).launch(stream());
    kernels::transpose(x, turned, tile).launch(stream());
    CHECK_VALUES(same, numbers(x));
    CHECK_VALUES(turned, numbers(x.permute({1, 0})));
  }
}

TEST_CASE("diagonal_scale") {
  const Tensor a = random({333, 100}), d = random({100});
  const Numbers x = numbers(a), scales = numbers(d);
  for (const int rows : {0, 100, 333}) {
    const Tensor out = poisoned(a.shape());
    kernels::diagonal_scale(a, d, out, {32, 32}, rows).launch(stream());
    CHECK_VALUES(out, generate(a.size(), [&](int64_t i) {
                   return static_cast<float>(x[i] * scales[i % 100]);
                 }));
  }
}

TEST_CASE("row_sum and row_cumsum") {
  for (const tj::Shape& shape : {tj::Shape{7, 5001}, {9000, 50}, {2, 70000}, {1, 1}, {3, 0}}) {
    const Tensor x = random(shape, tj::f16), sums = poisoned({shape[0]}), running = poisoned(shape);
    kernels::row_sum(x, sums).launch(stream());
    kernels::row_cumsum(x, running).launch(stream());
    CHECK_VALUES(
        sums, by_rows(x, [](Numbers v) { return Numbers{std::reduce(v.begin(), v.end())}; }), 2e-4);
    CHECK_VALUES(running,
                 by_rows(x,
                         [](Numbers v) {
                           std::partial_sum(v.begin(), v.end(), v.begin());
                           return v;
                         }),
                 2e-4);
  }
}

TEST_CASE("a wider output gets the digits that it can hold") {
  const Tensor x = tensor({2e9, 2e9}, {1, 2}, tj::i32), y = tensor({1, 0x1p-40}, {1, 2});
  const auto result = [](const tj::Shape& shape, tj::DType dtype, const auto& make) {
    const Tensor out = poisoned(shape, dtype);
    make(out).launch(stream());
    return numbers(out);
  };
  const Tensor scales = tensor({3, 4}, tj::i32), small = tensor({0x1p-12}, tj::f16);
  CHECK(result({1}, tj::i64, [&](Tensor out) { return kernels::row_sum(x, out); }) == Numbers{4e9});
  CHECK(result({1, 2}, tj::f64, [&](Tensor out) { return kernels::row_cumsum(y, out); }) ==
        Numbers{1, 1 + 0x1p-40});
  CHECK(result({1, 2}, tj::i64, [&](Tensor out) {
          return kernels::diagonal_scale(x, scales, out);
        }) == Numbers{6e9, 8e9});
  CHECK(result({1}, tj::f32, [&](Tensor out) {
          return kernels::add(tensor({1}, tj::f16), small, out);
        }) == Numbers{1 + 0x1p-12});
  const double share = 1 / (1 + std::exp(0x1p-40 - 1));
  CHECK(mismatch(result({1, 2}, tj::f64, [&](Tensor out) { return kernels::softmax(y, out); }),
                 {share, 1 - share}, 1e-14) == "");
}

TEST_CASE("softmax") {
  for (const tj::Shape& shape : {tj::Shape{5, 1000}, {2100, 24}, {2, 70001}}) {
    const Tensor x = random(shape, tj::f16, -8, 8), out = poisoned(shape);
    kernels::softmax(x, out).launch(stream());
    const auto width = static_cast<double>(shape[1]);
    Numbers scaled = numbers(out);
    for (double& y : scaled) y *= width;
    CHECK(mismatch(scaled,
                   by_rows(x,
                           [&](Numbers v) {
                             for (double& y : v) y = std::exp(y);
                             const double total = std::reduce(v.begin(), v.end());
                             for (double& y : v) y *= width / total;
                             return v;
                           }),
                   1e-5) == "");
  }
}

TEST_CASE("layer_norm and rms_norm") {
  for (const int64_t width : {3, 1000, 4096, 40000}) {
    const Tensor x = random({3, width}, tj::f16, 0, 3), weight = random({width}, tj::f16),
                 bias = random({width}, tj::f16);
    const Tensor layer = poisoned(x.shape()), rms = poisoned(x.shape());
    const Numbers w = numbers(weight), b = numbers(bias);
    kernels::layer_norm(x, weight, bias, layer).launch(stream());
    kernels::rms_norm(x, weight, rms).launch(stream());
    const auto normalised = [&](const Numbers& v, double shift) {
      const double scale = 1 / std::sqrt(mean_square(v) + 1e-5);
      return generate(width, [&](int64_t i) { return v[i] * scale * w[i] + shift * b[i]; });
    };
    CHECK_VALUES(rms, by_rows(x, [&](const Numbers& v) { return normalised(v, 0); }), 1e-5);
    CHECK_VALUES(layer,
                 by_rows(x,
                         [&](Numbers v) {
                           const double mean =
                               std::reduce(v.begin(), v.end()) / static_cast<double>(width);
                           for (double& y : v) y -= mean;
                           return normalised(v, 1);
                         }),
                 1e-5);
  }
}

TEST_CASE("padding does not count toward layer_norm's variance") {
  const Tensor out = poisoned({1, 3});
  kernels::layer_norm(tensor({1, 2, 3}, {1, 3}), tensor({1, 1, 1}), tensor({0, 0, 0}), out, 0)
      .launch(stream());
  CHECK_VALUES(out, {-std::sqrt(1.5), 0, std::sqrt(1.5)}, 1e-6);
}

TEST_CASE("matmul and dual_gemm") {
  std::vector<std::array<int, 3>> sizes = {
      {1, 1, 1}, {100, 99, 101}, {136, 200, 72}, {0, 8, 8}, {8, 8, 0}};
  if (device().is_gpu()) sizes.insert(sizes.end(), {{1000, 999, 1001}, {2048, 2304, 128}});
  for (const auto& [m, n, k] : sizes)
    for (const tj::DType dtype : {tj::f16, tj::f32}) {
      const std::string size = fmt::format("{}x{}x{}", m, n, k);
      INFO(dtype, " ", size);
      const Tensor a = matrix(m, k, dtype, true, 0.25), b = matrix(k, n, dtype),
                   c = matrix(k, n, dtype);
      const Tensor single = poisoned({m, n}, dtype), dual = poisoned({m, n});
      kernels::matmul(a, b, single).launch(stream());
      kernels::dual_gemm(a, b, c, dual).launch(stream());
      const Numbers first = product(a, b), second = product(a, c);
      CHECK_VALUES(single, first, dtype == tj::f16 ? 1e-3 : 1e-4);
      CHECK_VALUES(
          dual, generate(dual.size(), [&](int64_t i) { return std::pow(first[i] + second[i], 2); }),
          2e-4);
    }
}

TEST_CASE("batched matmul") {
  const Tensor a = random({3, 70, 40}, tj::bf16), b = random({3, 40, 24}, tj::bf16),
               out = poisoned({3, 70, 24});
  kernels::matmul(a, b, out).launch(stream());
  CHECK_VALUES(out, product(a, b), 2e-5);
}

TEST_CASE("K may be split into any number of parts, even more than it has steps") {
  const Tensor a = random({2, 20, 328}, tj::f16), b = random({2, 328, 70}, tj::f16);
  for (const int parts : {2, 3, 7}) {
    const Tensor out = poisoned({2, 20, 70});
    kernels::matmul(a, b, out, {64, 64, 64, parts}).launch(stream());
    CHECK_VALUES(out, product(a, b), 2e-5);
  }
  const Tensor bytes = matrix(9, 512, tj::i8, true, 100), sums = poisoned({9, 9}, tj::i32);
  kernels::matmul(bytes, bytes.permute({1, 0}), sums, {16, 16, 64, 4}).launch(stream());
  CHECK_VALUES(sums, product(bytes, bytes.permute({1, 0})));
  check_error("K splits into 1 to 32 parts", [&] {
    return kernels::matmul(a, b, poisoned({2, 20, 70}), {64, 64, 64, 0});
  });
}

TEST_CASE("misaligned operands are repacked, and reach TMA") {
  for (const bool by_rows : {true, false}) {
    const Tensor a = matrix(65, 257, tj::f16, by_rows), b = matrix(257, 67, tj::f16, by_rows),
                 out = poisoned({65, 67});
    const tj::Call call = kernels::matmul(a, b, out);
    call.launch(stream());
    CHECK_VALUES(out, product(a, b), 2e-5);
    const tj::Report report = kernels::matmul(a, b, out, {64, 64, 64}).compile("sm_90a").report();
    CHECK((report.accesses[0].path == "TMA" && report.accesses[1].path == "TMA"));
  }
}

Numbers attention_by_loops(const Tensor& q, const Tensor& k, const Tensor& v, bool causal) {
  const Numbers queries = numbers(q), keys = numbers(k), values = numbers(v);
  const int64_t size = q.shape(3), length = k.shape(2), group = q.shape(1) / k.shape(1);
  Numbers out(queries.size());
  for (int64_t row = 0; row < q.size() / size; ++row) {
    const int64_t first = row / q.shape(2) / group * length,
                  seen = causal ? std::min(row % q.shape(2) + 1, length) : length;
    const Numbers weights = generate(seen, [&](int64_t j) {
      return std::exp(std::inner_product(&queries[row * size], &queries[row * size] + size,
                                         &keys[(first + j) * size], 0.0) /
                      std::sqrt(size));
    });
    const double total = std::reduce(weights.begin(), weights.end());
    for (int64_t j = 0; j < seen; ++j)
      for (int64_t d = 0; d < size; ++d)
        out[row * size + d] += weights[j] / total * values[(first + j) * size + d];
  }
  return out;
}

TEST_CASE("attention") {
  for (const auto& [size, causal, max_sm] :
       {std::tuple(64, false, 0), {128, true, 0}, {40, true, 80}}) {
    const Tensor q = random({1, 4, 150, size}, tj::f16, -2, 2),
                 k = random({1, 2, 270, size}, tj::f16, -2, 2), v = random(k.shape(), tj::f16);
    const Tensor out = poisoned(q.shape(), tj::f16);
    kernels::attention(q, k, v, out, causal).with({.max_sm = max_sm}).launch(stream());
    CHECK_VALUES(out, attention_by_loops(q, k, v, causal), 2e-3);
  }
}

TEST_CASE("wrong tensors are refused") {
  const Tensor x = random({4, 4}), y = random({4, 4}), row = random({4}), wide = random({4, 5});
  check_error("add: b must have shape [4, 4], not [4, 5]",
              [&] { return kernels::add(x, wide, y); });
  check_error("softmax: x must have rank 2, not 1", [&] { return kernels::softmax(row, row); });
  check_error("matmul: b must have shape [5, 4], not [4, 4]",
              [&] { return kernels::matmul(wide, x, y); });
  check_error("matmul: b must hold f32, not f16", [&] {
    return kernels::matmul(x, random({4, 4}, tj::f16), y);
  });
  check_error("transpose: it cannot work in place", [&] { return kernels::transpose(x, x); });
  check_error("copy: the tile must be 2 positive extents, not [0, 4]", [&] {
    return kernels::copy(x, y, {0, 4});
  });
}

} // namespace
