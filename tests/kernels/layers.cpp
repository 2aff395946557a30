#include "support/testing.h"
#include "tilejit/transformer.h"

#include <numeric>

namespace {

using namespace test;
namespace kernels = tj::kernels;

double silu(double x) { return x / (1 + std::exp(-x)); }

TEST_CASE("rope, with and without the cache write") {
  constexpr int64_t tokens = 6, size = 32, heads = 3, key_heads = 2, all = heads + 2 * key_heads;
  const Numbers positions = {4, 0, 9, 99, -1, 3}, slots = {5, -1, 0, 11, 12, -4};
  for (const auto& [width, interleaved, held] :
       {std::tuple(32, false, tj::f16), {24, true, tj::f8e4m3}}) {
    const Tensor qkv = random({tokens, all, size}, tj::f16), angles = random({10, width});
    const Numbers x = numbers(qkv), table = numbers(angles);
    Numbers rotated = x, keys(12 * key_heads * size, NAN), values = keys;
    for (int64_t i = 0; i < tokens; ++i) {
      for (int64_t head = 0; head < heads + key_heads; ++head)
        for (int64_t pair = 0; pair < width / 2; ++pair) {
          const int64_t a = (i * all + head) * size + (interleaved ? 2 * pair : pair),
                        b = a + (interleaved ? 1 : width / 2), at = positions[i] * width + pair;
          const bool exists = positions[i] >= 0 && positions[i] < 10;
          const double c = exists ? table[at] : 0, s = exists ? table[at + width / 2] : 0;
          rotated[a] = x[a] * c - x[b] * s;
          rotated[b] = x[b] * c + x[a] * s;
        }
      for (int64_t j = 0; j < key_heads * size && slots[i] >= 0 && slots[i] < 12; ++j) {
        keys[slots[i] * key_heads * size + j] = rotated[(i * all + heads) * size + j] / 0.5;
        values[slots[i] * key_heads * size + j] =
            x[(i * all + heads + key_heads) * size + j] / 0.25;
      }
    }
    const kernels::PagedCache cache = {poisoned({3, 4, key_heads, size}, held),
                                       poisoned({3, 4, key_heads, size}, held), 0.5F, 0.25F};
    const Tensor again = tensor(x, qkv.shape(), tj::f16), where = tensor(positions, tj::i64);
    kernels::rope_and_cache(qkv.slice(1, 0, 3), qkv.slice(1, 3, 5), qkv.slice(1, 5, 7), where,
                            angles, cache, tensor(slots, tj::i32), {interleaved})
        .launch(stream());
    kernels::rope(again.slice(1, 0, 3), again.slice(1, 3, 5), where, angles, {interleaved})
        .launch(stream());
    CHECK_VALUES(qkv, rotated, 1e-3);
    CHECK_VALUES(again, rotated, 1e-3);
    CHECK_VALUES(cache.keys, keys, held == tj::f16 ? 1e-3 : 0.07);
    CHECK_VALUES(cache.values, values, held == tj::f16 ? 1e-3 : 0.07);
  }
}

TEST_CASE("add_rms_norm, swiglu and embedding") {
  constexpr int64_t rows = 5, width = 1100;
  const Tensor x = random({rows, width}, tj::f16, -4, 4), residual = random({rows, width}),
               weight = random({width}, tj::f16), out = poisoned({rows, width}, tj::f16);
  const Numbers xs = numbers(x), old = numbers(residual), gains = numbers(weight),
                sums = generate(x.size(), [&](int64_t i) { return xs[i] + old[i]; });
  kernels::add_rms_norm(x, residual, weight, out, 0.1F).launch(stream());
  const auto normed = [&](int64_t i) {
    const double* row = &sums[i / width * width];
    return sums[i] * gains[i % width] /
           std::sqrt(std::inner_product(row, row + width, row, 0.0) / width + 0.1);
  };
  CHECK_VALUES(residual, sums, 1e-6);
  CHECK_VALUES(out, generate(x.size(), normed), 1e-3);

  const Tensor up = random({rows, width}, tj::f16);
  const Numbers ups = numbers(up), ids = {4, -1, 0, 5, 4294967297};
  kernels::swiglu(x, up, out).launch(stream());
  CHECK_VALUES(out, generate(x.size(), [&](int64_t i) { return silu(xs[i]) * ups[i]; }), 2e-3);

  kernels::embedding(x, tensor(ids, tj::i64), out).launch(stream());
  CHECK_VALUES(out, generate(x.size(), [&](int64_t i) {
                 const int64_t id = ids[i / width];
                 return id >= 0 && id < rows ? xs[id * width + i % width] : 0;
               }));
  check_error("embedding: ids must hold i32 or i64, not f32",
              [&] { return kernels::embedding(x, tensor(ids), out); });
}

TEST_CASE("quantize") {
  constexpr int64_t rows = 3, width = 300;
  for (const auto& [dtype, group, largest] : {std::tuple(tj::f8e4m3, 128, 448), {tj::i8, 0, 127}}) {
    Numbers x = numbers(random({rows, width}, tj::f16, -9, 9));
    std::fill_n(x.begin(), width, 0);
    const int64_t each = group ? group : width, groups = tj::cdiv(width, each);
    const auto group_of = [&](int64_t i) { return i / width * groups + i % width / each; };
    Numbers expected(rows * groups);
    for (int64_t i = 0; i < rows * width; ++i)
      expected[group_of(i)] = std::max(expected[group_of(i)], std::abs(x[i]) / largest);
    const Tensor out = poisoned({rows, width}, dtype), scales = poisoned({rows, groups});
    kernels::quantize(tensor(x, {rows, width}, tj::f16), out, scales, group).launch(stream());
    CHECK_VALUES(scales, expected, 1e-8);
    const Numbers found = numbers(out);
    int64_t far = 0;
    for (int64_t i = 0; i < rows * width; ++i) {
      const double exact = i < width ? 0 : x[i] / expected[group_of(i)];
      far += !(std::abs(found[i] - exact) <= (dtype == tj::i8 ? 0.5 : std::abs(exact) / 16) + 1e-3);
    }
    CHECK(far == 0);
  }
}

TEST_CASE("quantized_linear") {
  constexpr int64_t n = 150, k = 320;
  const auto check = [&](int64_t m, tj::DType x_type, tj::DType w_type,
                         kernels::QuantizedOptions options, bool has_zeros = false) {
    const int64_t group = options.group ? options.group : k, groups = tj::cdiv(k, group);
    const bool is_narrow = tj::size_of(x_type) == 1;
    const double range = x_type == tj::i8 ? 100 : 1;
    const Tensor x = random({m, k}, x_type, -range, range), out = poisoned({m, n}),
                 w = options.packed ? random({n, k / 2}, tj::u8, 0, 256)
                                    : random({n, k}, w_type, -100, 100),
                 scales = random({tj::cdiv(n, options.rows), groups},
                                 options.packed ? x_type : tj::f32, 0.001, 0.003),
                 zero_points = random(scales.shape(), tj::u8, 0, has_zeros ? 16 : 1),
                 x_scales = random({m, groups}, tj::f32, 0.5 / range, 1 / range);
    if (has_zeros) options.zero_points = zero_points;
    if (is_narrow) options.x_scales = x_scales;
    const Numbers xs = numbers(x), ws = numbers(w), by_w = numbers(scales),
                  by_x = numbers(x_scales), zeros = numbers(zero_points);
    const auto weight = [&](int64_t i) -> double {
      if (!options.packed) return ws[i];
      const int bits = static_cast<int>(ws[i / 2]) >> (i % 2 * 4) & 15;
      return options.packed == tj::Packed::i4 && bits >= 8 ? bits - 16 : bits;
    };
    const auto product = [&](int64_t at) {
      const int64_t i = at / n, j = at % n;
      double total = 0;
      for (int64_t l = 0; l < k; ++l) {
        const int64_t shared = j / options.rows * groups + l / group;
        total += xs[i * k + l] * (is_narrow ? by_x[i * groups + l / group] : 1) *
                 (weight(j * k + l) - zeros[shared]) * by_w[shared];
      }
      return total;
    };
    kernels::quantized_linear(x, w.view(w_type), scales, out, options).launch(stream());
    CHECK_VALUES(out, generate(m * n, product), 4e-3);
  };
  check(3, tj::bf16, tj::i32, {.packed = tj::Packed::u4, .group = 128}, true);
  check(70, tj::f16, tj::u8, {.packed = tj::Packed::i4, .group = 32});
  check(20, tj::bf16, tj::i8, {});
  check(9, tj::f16, tj::f8e4m3, {.group = 64, .rows = 24});
  check(70, tj::f8e4m3, tj::f8e4m3, {.group = 128, .rows = 128});
  check(9, tj::i8, tj::i8, {});
}

struct Layer {
  static constexpr int64_t count = 5, hidden = 80, inner = 72, top = 3;
  Tensor both = random({count, 2 * inner, hidden}, tj::f16, -0.3, 0.3);
  kernels::Experts experts = {both.slice(1, 0, inner), both.slice(1, inner, 2 * inner),
                              random({count, hidden, inner}, tj::f16, -0.3, 0.3)};

  Numbers apply(const Numbers& x, const Numbers& chosen, const Numbers& weights) const {
    const Numbers gate = numbers(experts.gate), up = numbers(experts.up),
                  down = numbers(experts.down);
    Numbers out(x.size());
    for (int64_t i = 0; i < std::ssize(chosen); ++i) {
      const int64_t e = chosen[i];
      const double* row = &x[i / top * hidden];
      for (int64_t j = 0; j < inner && e >= 0 && e < count; ++j) {
        const int64_t at = (e * inner + j) * hidden;
        const double middle = silu(std::inner_product(row, row + hidden, &gate[at], 0.0)) *
                              std::inner_product(row, row + hidden, &up[at], 0.0);
        for (int64_t d = 0; d < hidden; ++d)
          out[i / top * hidden + d] += weights[i] * middle * down[(e * hidden + d) * inner + j];
      }
    }
    return out;
  }
};

TEST_CASE("mixture_of_experts, and route") {
  constexpr int64_t tokens = 400, count = Layer::count, top = Layer::top;
  const Layer layer;
  const Tensor x = random({tokens, Layer::hidden}, tj::f16), scores = random({tokens, count}),
               out = poisoned(x.shape(), tj::f16);
  const Numbers all = numbers(scores);
  Numbers chosen, among_chosen, among_all;
  for (int64_t i = 0; i < tokens; ++i) {
    const Numbers powers = generate(count, [&](int64_t e) { return std::exp(all[i * count + e]); });
    std::vector<int> order = {0, 1, 2, 3, 4};
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return powers[a] > powers[b]; });
    for (const int e : std::span(order).first(top)) {
      chosen.push_back(e);
      among_chosen.push_back(powers[e] / (powers[order[0]] + powers[order[1]] + powers[order[2]]));
      among_all.push_back(powers[e] / std::reduce(powers.begin(), powers.end()));
    }
  }
  kernels::mixture_of_experts(x, layer.experts, scores, top, out).launch(stream());
  CHECK_VALUES(out, layer.apply(numbers(x), chosen, among_chosen), 3e-3);

  const Tensor found = poisoned({tokens, top}, tj::i64), weights = poisoned({tokens, top});
  kernels::route(scores, found, weights, {.renormalize = false}).launch(stream());
  CHECK_VALUES(found, chosen);
  CHECK_VALUES(weights, among_all, 1e-6);
}

TEST_CASE("apply_experts skips numbers that are no expert, and takes any imbalance") {
  const Layer layer;
  Numbers chosen(20 * Layer::top, 3), weights = numbers(random({20, Layer::top}));
  std::ranges::copy(Numbers{-1, 5, 4294967297, 0, -9e9, 4}, chosen.begin());
  weights[0] = NAN;
  const Tensor x = random({20, Layer::hidden}, tj::f16), out = poisoned(x.shape(), tj::f16);
  kernels::apply_experts(x, layer.experts, tensor(chosen, {20, Layer::top}, tj::i64),
                         tensor(weights, {20, Layer::top}), out)
      .launch(stream());
  CHECK_VALUES(out, layer.apply(numbers(x), chosen, weights), 3e-3);
}

} // namespace
