#include "support/testing.h"
#include "tilejit/transformer.h"

#include <numeric>

namespace {

using namespace test;
namespace kernels = tj::kernels;
using kernels::Causal;

/// One query against the rows that it sees, by the definition.
struct Attended {
  Numbers weights, slopes, out;
  double lse = -INFINITY;

  Attended(const double* query, const std::vector<const double*>& keys,
           const std::vector<const double*>& values, int64_t size, int64_t value_size, double scale,
           double cap)
      : out(value_size) {
    for (const double* key : keys) {
      const double score = scale * std::inner_product(query, query + size, key, 0.0);
      weights.push_back(std::exp(cap > 0 ? cap * std::tanh(score / cap) : score));
      slopes.push_back(cap > 0 ? scale / std::pow(std::cosh(score / cap), 2) : scale);
    }
    const double total = std::reduce(weights.begin(), weights.end());
    lse = std::log(total);
    for (size_t j = 0; j < keys.size(); ++j) {
      weights[j] /= total;
      for (int64_t d = 0; d < value_size; ++d) out[d] += weights[j] * values[j][d];
    }
  }
};

/// Runs both passes over these sequences. Unless they are `ragged`, all have the same lengths.
void check_attention(const Numbers& query_starts, const Numbers& key_starts, bool ragged,
                     int64_t size, int64_t value_size, kernels::AttentionOptions options,
                     tj::DType dtype = tj::f16) {
  constexpr int64_t heads = 2;
  const int64_t queries = query_starts.back(), keys = key_starts.back(),
                batch = std::ssize(query_starts) - 1, key_heads = ragged ? 2 : 1;
  const Tensor q = random({queries, heads, size}, dtype, -2, 2),
               k = random({keys, key_heads, size}, dtype, -2, 2),
               v = random({keys, key_heads, value_size}, dtype),
               grad = random({queries, heads, value_size}, dtype);
  const Numbers qs = numbers(q), ks = numbers(k), vs = numbers(v), grads = numbers(grad);
  Numbers out(grads.size()), lse(queries * heads), dq(qs.size()), dk(ks.size()), dv(vs.size());
  for (int64_t b = 0; b < batch; ++b)
    for (int64_t row = query_starts[b] * heads; row < query_starts[b + 1] * heads; ++row) {
      const int64_t i = row / heads, position = options.causal == Causal::bottom_right
                                                    ? i - query_starts[b + 1] + key_starts[b + 1]
                                                    : i - query_starts[b] + key_starts[b];
      std::vector<const double*> seen_keys, seen_values;
      for (int64_t j = key_starts[b]; j < key_starts[b + 1]; ++j) {
        if (options.causal != Causal::none && j > position) continue;
        if (options.window && std::abs(j - position) >= options.window) continue;
        seen_keys.push_back(&ks[(j * key_heads + row % key_heads) * size]);
        seen_values.push_back(&vs[(j * key_heads + row % key_heads) * value_size]);
      }
      const Attended a(&qs[row * size], seen_keys, seen_values, size, value_size,
                       options.scale.value_or(1 / std::sqrt(size)), options.soft_cap);
      std::copy(a.out.begin(), a.out.end(), &out[row * value_size]);
      lse[row] = a.lse;
      for (size_t j = 0; j < seen_keys.size(); ++j) {
        double for_score = 0;
        for (int64_t d = 0; d < value_size; ++d) {
          const double share = a.weights[j] * grads[row * value_size + d];
          dv[seen_values[j] - vs.data() + d] += share;
          for_score += share * (seen_values[j][d] - a.out[d]) * a.slopes[j];
        }
        for (int64_t d = 0; d < size; ++d) {
          dq[row * size + d] += for_score * seen_keys[j][d];
          dk[seen_keys[j] - ks.data() + d] += for_score * qs[row * size + d];
        }
      }
    }

  const auto given = [&](const Tensor& x) {
    if (ragged) return x;
    return x.reshape({batch, x.shape(0) / batch, x.shape(1), x.shape(2)}).permute({0, 2, 1, 3});
  };
  const Tensor result = poisoned(grad.shape(), dtype), totals = poisoned({queries, heads, 1}),
               grad_q = poisoned(q.shape(), dtype), grad_k = poisoned(k.shape(), dtype),
               grad_v = poisoned(v.shape(), dtype);
  options.lse = given(totals).select(-1, 0);
  if (ragged) options.ragged = {tensor(query_starts, tj::i32), tensor(key_starts, tj::i64)};
  kernels::attention(given(q), given(k), given(v), given(result), options).launch(stream());
  kernels::attention_backward(given(q), given(k), given(v), given(result), given(grad),
                              given(grad_q), given(grad_k), given(grad_v), options)
      .launch(stream());
  const double tolerance = dtype == tj::f16 ? 4e-3 : 3e-2;
  CHECK_VALUES(result, out, tolerance);
  CHECK_VALUES(totals, lse, 2e-3);
  CHECK_VALUES(grad_q, dq, tolerance);
  CHECK_VALUES(grad_k, dk, tolerance);
  CHECK_VALUES(grad_v, dv, tolerance);
}

TEST_CASE("attention and its gradients: a scale, and a wide head") {
  check_attention({0, 70, 140}, {0, 90, 180}, false, 256, 256, {.scale = 0.03F}, tj::bf16);
}

TEST_CASE("attention and its gradients: a window, a cap, and rows that see nothing") {
  check_attention(
      {0, 300}, {0, 270}, false, 40, 24,
      {.causal = Causal::bottom_right, .window = 70, .soft_cap = 2, .deterministic = true});
}

TEST_CASE("attention and its gradients: ragged, with empty sequences") {
  const Numbers queries = {0, 0, 140, 145, 150, 151}, keys = {0, 9, 159, 159, 300, 301};
  check_attention(queries, keys, true, 128, 128,
                  {.causal = Causal::bottom_right, .deterministic = true});
  check_attention(queries, keys, true, 32, 32, {.window = 50});
}

TEST_CASE("attention follows scores that climb, fall or stay level from key to key") {
  constexpr int64_t queries = 40, keys = 600, size = 32;
  const auto slope = [](int64_t query) { return query < 16 ? 0 : (query - 20.0) / 4; };
  const Tensor q = tensor(generate(queries * size,
                                   [&](int64_t at) { return at % size ? 0 : slope(at / size); }),
                          {1, 1, queries, size}, tj::f16),
               k = tensor(generate(keys * size,
                                   [](int64_t at) { return std::floor(at / double{size}) / 8; }),
                          {1, 1, keys, size}, tj::f16),
               v = random(k.shape(), tj::f16), out = poisoned(q.shape(), tj::f16);
  kernels::attention(q, k, v, out).launch(stream());
  const Numbers qs = numbers(q), ks = numbers(k), vs = numbers(v);
  std::vector<const double*> key_rows, value_rows;
  for (int64_t j = 0; j < keys; ++j) {
    key_rows.push_back(&ks[j * size]);
    value_rows.push_back(&vs[j * size]);
  }
  Numbers expected;
  for (int64_t i = 0; i < queries; ++i) {
    const Attended row(&qs[i * size], key_rows, value_rows, size, size, 1 / std::sqrt(size), 0);
    expected.insert(expected.end(), row.out.begin(), row.out.end());
  }
  CHECK_VALUES(out, expected, 2e-3);
}

TEST_CASE("ragged attention keeps within its tensors, whatever the starts") {
  const Tensor x = random({40, 2, 32}, tj::f16), around = poisoned({120, 2, 32}, tj::f16);
  const kernels::AttentionOptions options = {
      .ragged = {{tensor({-7, 20, 2e9, 30, -2e9, 90}, tj::i32),
                  tensor({0, 9e9, 5, -9e9, 3, 41}, tj::i64)}}};
  kernels::attention(x, x, x, around.slice(0, 40, 80), options).launch(stream());
  for (const int64_t start : {0, 80})
    CHECK_VALUES(around.slice(0, start, start + 40), Numbers(x.size(), NAN));
  check_error("attention: the scale must be positive", [&] {
    return kernels::attention(x, x, x, x, {.scale = 0, .ragged = options.ragged});
  });
  check_error("options.lse must be",
              [&] { return kernels::attention_backward(x, x, x, x, x, x, x, x, options); });
}

/// Sequences in shuffled pages, with NaN wherever no token is. One page number is bad, and so are
/// two of the lengths.
struct Pages {
  static constexpr int64_t batch = 6;
  int64_t page_size, each, count = batch * each;
  Numbers lengths = {37, 0, 1e6, -3, 1, 96},
          table =
              generate(count, [&](int64_t i) { return i == each * 2 + 1 ? 1e6 : i * 11 % count; });

  int64_t length(int64_t b) const { return std::clamp<int64_t>(lengths[b], 0, each * page_size); }
  int64_t slot(int64_t b, int64_t token) const {
    return table[b * each + token / page_size] * page_size + token % page_size;
  }

  Tensor cache(int64_t heads, int64_t size, tj::DType dtype) const {
    const Numbers filling = numbers(random({count * page_size, heads * size}, tj::f32, -2, 2));
    Numbers all(filling.size(), NAN);
    for (int64_t b = 0; b < batch; ++b)
      for (int64_t token = 0; token < length(b); ++token)
        if (const int64_t at = slot(b, token) * heads * size; at < std::ssize(all))
          std::copy_n(&filling[at], heads * size, &all[at]);
    return tensor(all, {count, page_size, heads, size}, dtype);
  }

  Numbers attend(const Tensor& q, const kernels::PagedCache& cache, int64_t value_size,
                 const kernels::DecodeOptions& options) const {
    const int64_t heads = q.shape(1), size = q.shape(2), key_heads = cache.keys.shape(2);
    const Numbers qs = numbers(q), ks = numbers(cache.keys), vs = numbers(cache.values), none(size);
    Numbers out;
    for (int64_t row = 0; row < batch * heads; ++row) {
      const int64_t b = row / heads, key_head = row % heads / (heads / key_heads);
      std::vector<const double*> keys, values;
      for (int64_t token = 0; token < length(b); ++token) {
        if (options.window && length(b) - token > options.window) continue;
        const size_t at = (slot(b, token) * key_heads + key_head) * size;
        keys.push_back(at < ks.size() ? &ks[at] : none.data());
        values.push_back(at < vs.size() ? &vs[at] : none.data());
      }
      const double scale = options.scale.value_or(1 / std::sqrt(size)) * cache.key_scale;
      for (const double x :
           Attended(&qs[row * size], keys, values, size, value_size, scale, options.soft_cap).out)
        out.push_back(x * cache.value_scale);
    }
    return out;
  }
};

TEST_CASE("paged_decode") {
  const auto check = [](const Pages& pages, const tj::Shape& heads, int64_t size, tj::DType held,
                        const kernels::DecodeOptions& options) {
    const Tensor q = random({Pages::batch, heads[0], size}, tj::bf16, -2, 2),
                 out = poisoned(q.shape(), tj::bf16);
    const kernels::PagedCache cache = {pages.cache(heads[1], size, held),
                                       pages.cache(heads[1], size, held), 0.75F, 0.5F};
    kernels::paged_decode(q, cache, tensor(pages.table, {Pages::batch, pages.each}, tj::i32),
                          tensor(pages.lengths, tj::i32), out, options)
        .launch(stream());
    CHECK_VALUES(out, pages.attend(q, cache, size, options), 6e-3);
  };
  check({16, 20}, {32, 8}, 128, tj::bf16, {});
  check({32, 4}, {12, 6}, 64, tj::f8e4m3, {.window = 45, .soft_cap = 3, .shares = 5});
  check({5, 20}, {20, 1}, 40, tj::bf16, {.scale = 0.3F, .shares = 2});
}

TEST_CASE("latent_decode") {
  for (const auto& [heads, size, rest] : {std::tuple(40, 512, 64), {5, 40, 16}}) {
    const Pages pages = {64, 3};
    const Tensor q = random({Pages::batch, heads, size + rest}, tj::f16),
                 cache = pages.cache(1, size + rest, tj::f16),
                 out = poisoned({Pages::batch, heads, size}, tj::f16);
    kernels::latent_decode(q, cache.select(2, 0), tensor(pages.table, {Pages::batch, 3}, tj::i64),
                           tensor(pages.lengths, tj::i64), out, {.shares = 3})
        .launch(stream());
    CHECK_VALUES(out, pages.attend(q, {cache, cache}, size, {}), 3e-3);
  }
}

} // namespace
