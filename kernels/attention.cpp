// Attention in one pass over the keys (Dao et al., FlashAttention): a block owns some queries, and
// keeps each one's running maximum, sum and output.
#include "checks.h"

#include <numbers>

namespace tilejit::kernels {
namespace {

constexpr MathOptions fast = {.approx = true, .flush_to_zero = true};
constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

void attend(View q, View k, View v, View out, Scalar<float> scale, bool causal, int64_t tm,
            int64_t tn, int64_t size) {
  // Later queries see more keys, so they start first.
  const Tile i = num_blocks(0) - 1 - bid(0), head = bid(1), batch = bid(2);
  const Tile key_head = head / (q.shape(1) / k.shape(1)), keys = k.shape(2);
  const auto rows = [&](const View& x, const Tile& its_head, const Tile& index, int64_t count) {
    return reshape(load(x, {batch, its_head, index, 0}, {1, 1, count, size}), {count, size});
  };
  const Tile queries = rows(q, head, i, tm);
  const Tile seen_by_all = causal ? minimum(keys, i * tm + 1) : keys;
  const Tile seen_by_any = causal ? minimum(keys, (i + 1) * tm) : keys;

  Tile top = full({tm, 1}, minus_infinity, f32), total = zeros({tm, 1}, f32),
       acc = zeros({tm, size}, f32);
  for (const Tile j : range(cdiv(seen_by_any, tn))) {
    Tile scores = mma(queries, tilejit::transpose(rows(k, key_head, j, tn)), zeros({tm, tn}, f32));
    if_then((j + 1) * tn > seen_by_all, [&] {
      const Tile seen = causal ? minimum(keys, i * tm + 1 + reshape(arange(tm), {tm, 1})) : keys;
      scores = where(arange(tn) < seen - j * tn, scores, minus_infinity);
    });
    const Tile new_top = maximum(top, max(scores, 1, {.keepdims = true}) * scale);
    const Tile weights = exp2(fma(scores, scale, -new_top), fast),
               decay = exp2(top - new_top, fast);
    top = new_top;
    total = fma(total, decay, sum(weights, 1, {.keepdims = true}));
    acc = mma(astype(weights, v.dtype()), rows(v, key_head, j, tn), acc * decay);
  }
  const Tile result = acc * where(total > 0, 1 / total, 0);
  store(out, {batch, head, i, 0}, reshape(astype(result, out.dtype()), {1, 1, tm, size}));
}

} // namespace

Call attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, bool causal,
               Location at) {
  static const Kernel kernel("attention", attend);

  const Checks check("attention", at);
  check.rank("q", q, 4);
  check.rank("k", k, 4);
  check.shape("k", k, {q.shape(0), k.shape(1), k.shape(2), q.shape(3)});
  check.shape("v", v, k.shape());
  check.shape("out", out, q.shape());
  check.that(q.dtype() == f16 || q.dtype() == bf16, "q must hold f16 or bf16");
  check.dtype("k", k, q.dtype());
  check.dtype("v", v, q.dtype());
  check.that(k.shape(1) > 0 && q.shape(1) % k.shape(1) == 0,
             "the heads of q must be a multiple of the heads of k");
  check.that(q.shape(3) <= 128, "the head size may be at most 128");
  check.apart(out, {&k, &v});

  const int64_t tile = q.device().arch() == "sm_90a" ? 128 : 64, size = cdiv(q.shape(3), 16) * 16;
  // With log2(e) in the scale, exp2 does for exp.
  const double scale = std::numbers::log2e / std::sqrt(static_cast<double>(q.shape(3)));
  return {kernel, {cdiv(q.shape(2), tile), q.shape(1), q.shape(0), at},
          q,      k,
          v,      out,
          scale,  causal,
          tile,   tile,
          size};
}

} // namespace tilejit::kernels
