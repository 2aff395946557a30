// Attention's gradients (Dao, FlashAttention-2). A block owns some keys and walks the queries that
// see them. The queries' gradient is added up by atomics, or else found by a second pass in which
// a block owns some queries.
#include "attention.h"

namespace tilejit::kernels {
namespace {

constexpr double log2e = std::numbers::log2e;

/// The softmax's weights, and their slope against the raw scores but for a constant factor.
std::pair<Tile, Tile> weigh(Tile scores, const Tile& lse, const Tile& inner, const Tile& outer,
                            bool has_cap, const Tile& is_cut,
                            const std::function<Tile()>& is_seen) {
  if (has_cap) scores = tanh(scores * inner, fast);
  Tile weights = exp2(fma(scores, outer, lse * -log2e), fast);
  if_then(is_cut, [&] { weights = where(is_seen(), weights, 0); });
  return {weights, has_cap ? weights * (1 - scores * scores) : weights};
}

/// The scores are transposed, so that they enter the next products from registers.
void walk_queries(View all_q, View all_k, View all_v, View all_grad, View all_lse, View all_delta,
                  View sums, View grad_k, View grad_v, View query_starts, View key_starts,
                  Scalar<float> inner, Scalar<float> outer, Causal causal, int window, bool has_cap,
                  bool has_sums, int sequences, int tm, int tn, int size, int value_size) {
  const Place place(bid(0), key_starts, sequences, tn);
  const View q = place.of(all_q, query_starts), grad = place.of(all_grad, query_starts),
             lse = place.of(all_lse, query_starts), delta = place.of(all_delta, query_starts),
             k = place.of(all_k, key_starts);
  const Tile b = place.batch, j = place.tile, key_head = bid(1), group = q.shape(1) / k.shape(1);
  const Band band{q.shape(2), k.shape(2), causal, window};
  const Tile first = band.first_query(j * tn) / tm,
             end = where(j * tn < band.keys, cdiv(band.end_query(j * tn + tn - 1), tm), 0);

  const Tile keys = load(k, {b, key_head, j, 0}, {tn, size}),
             values = load(place.of(all_v, key_starts), {b, key_head, j, 0}, {tn, value_size});
  Tile for_keys = zeros({tn, size}, f32), for_values = zeros({tn, value_size}, f32);
  for (const Tile head : range(key_head * group, (key_head + 1) * group))
    for (const Tile i : range(first, end)) {
      const Tile queries = load(q, {b, head, i, 0}, {tm, size}),
                 grads = load(grad, {b, head, i, 0}, {tm, value_size});
      const auto [weights, slopes] =
          weigh(mma(keys, tilejit::transpose(queries)), load(lse, {b, head, i}, {1, tm}), inner,
                outer, has_cap, band.cuts(i * tm, tm, j * tn, tn),
                [&] { return band.sees(i * tm + arange(tm), j * tn, column(arange(tn))); });
      const Tile for_weights = mma(values, tilejit::transpose(grads));
      for_values = mma(astype(weights, q.dtype()), grads, for_values);
      const Tile for_scores =
          astype(slopes * (for_weights - load(delta, {b, head, i}, {1, tm})), q.dtype());
      for_keys = mma(for_scores, queries, for_keys);
      if (has_sums)
        atomic_add(place.of(sums, query_starts),
                   {b, head, i * tm + column(arange(tm)), arange(size)},
                   mma(tilejit::transpose(for_scores), keys), {.order = MemoryOrder::relaxed});
    }
  store(place.of(grad_k, key_starts), {b, key_head, j, 0},
        astype(for_keys * (inner * outer / log2e), grad_k.dtype()));
  store(place.of(grad_v, key_starts), {b, key_head, j, 0}, astype(for_values, grad_v.dtype()));
}

/// Also leaves each query's delta = out·grad for the pass over the keys.
void walk_keys(View all_q, View all_k, View all_v, View out, View grad, View lse, View deltas,
               View grad_q, View query_starts, View key_starts, Scalar<float> inner,
               Scalar<float> outer, Causal causal, int window, bool has_cap, int sequences, int tm,
               int tn, int size, int value_size) {
  const Place place(num_blocks(0) - 1 - bid(0), query_starts, sequences, tm);
  const View q = place.of(all_q, query_starts), k = place.of(all_k, key_starts),
             v = place.of(all_v, key_starts);
  const Tile b = place.batch, i = place.tile, head = bid(1),
             key_head = head / (q.shape(1) / k.shape(1));
  const Band band{q.shape(2), k.shape(2), causal, window};
  const Tile end = where(i * tm < band.queries, band.end_key(i * tm + tm - 1), 0);

  const auto own = [&](const View& x, int width) {
    return load(place.of(x, query_starts), {b, head, i, 0}, {tm, width});
  };
  const Tile queries = own(all_q, size), grads = own(grad, value_size),
             totals = column(load(place.of(lse, query_starts), {b, head, i}, {tm})),
             delta = sum(astype(own(out, value_size), f32) * grads, 1);
  store(place.of(deltas, query_starts), {b, head, i}, delta);
  Tile acc = zeros({tm, size}, f32);
  for (const Tile j : range(band.first_key(i * tm) / tn, cdiv(end, tn))) {
    const Tile keys = load(k, {b, key_head, j, 0}, {tn, size}),
               values = load(v, {b, key_head, j, 0}, {tn, value_size});
    const Tile scores = mma(queries, tilejit::transpose(keys)),
               for_weights = mma(grads, tilejit::transpose(values));
    const Tile slopes =
        weigh(scores, totals, inner, outer, has_cap, band.cuts(i * tm, tm, j * tn, tn), [&] {
          return band.sees(i * tm + column(arange(tm)), j * tn, arange(tn));
        }).second;
    acc = mma(astype(slopes * (for_weights - column(delta)), q.dtype()), keys, acc);
  }
  store(place.of(grad_q, query_starts), {b, head, i, 0},
        astype(acc * (inner * outer / log2e), grad_q.dtype()));
}

constexpr int rows_at_once = 32;

void before_atomics(View out, View grad, View deltas, View sums, int size, int value_size) {
  const Tiles index = {bid(2), bid(1), bid(0), 0};
  const Shape shape = {rows_at_once, value_size};
  store(deltas, {bid(2), bid(1), bid(0)},
        sum(astype(load(out, index, shape), f32) * load(grad, index, shape), 1));
  store(sums, index, zeros({rows_at_once, size}, f32));
}

void after_atomics(View sums, View grad_q, Scalar<float> scale, int size) {
  const Tiles index = {bid(2), bid(1), bid(0), 0};
  store(grad_q, index, astype(load(sums, index, {rows_at_once, size}) * scale, grad_q.dtype()));
}

} // namespace

Call attention_backward(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                        const Tensor& grad_out, const Tensor& grad_q, const Tensor& grad_k,
                        const Tensor& grad_v, const AttentionOptions& options, Location at) {
  static const Kernel by_keys("attention_grad_kv", walk_queries),
      by_queries("attention_grad_q", walk_keys), before("attention_delta", before_atomics),
      after("attention_scale", after_atomics);

  const Checks check("attention_backward", at);
  const AttentionProblem p(check, q, k, v, out, options);
  if (!options.lse) throw Error("attention_backward: options.lse must be the forward call's", at);
  check.shape("grad_out", grad_out, out.shape());
  check.dtype("grad_out", grad_out, q.dtype());
  check.shape("grad_q", grad_q, q.shape());
  check.shape("grad_k", grad_k, k.shape());
  check.shape("grad_v", grad_v, v.shape());
  for (const Tensor* gradient : {&grad_q, &grad_k, &grad_v})
    check.apart(*gradient, {&q, &k, &v, &out, &grad_out});

  return Call::by_target(q.device(), [=](const std::string& arch) {
    const bool is_hopper = arch == "sm_90a", has_cap = options.soft_cap > 0;
    const int64_t widest = std::max(p.size, p.value_size);
    // A block keeps `owned` rows of its gradients, and takes `walked` rows of the others at a time.
    const int64_t owned = (is_hopper ? 128 : 64) / (widest > 128 ? 2 : 1),
                  walked = (is_hopper ? 64 : 32) / (widest > 128 ? 2 : 1) + (widest <= 64 ? 32 : 0);
    const Tensor queries = p.by_head(q), keys = p.by_head(k), values = p.by_head(v),
                 grad = p.by_head(grad_out), lse = p.by_head(*options.lse);
    const Temporary deltas(q.device(), lse.shape(), f32, at);
    const auto for_keys = [&](const Tensor& sums) {
      return Call(by_keys, p.grid(k, owned, at), queries, keys, values, grad, lse, deltas, sums,
                  p.by_head(grad_k), p.by_head(grad_v), p.query_starts, p.key_starts,
                  p.scales.inner, p.scales.outer, options.causal, p.window, has_cap,
                  !options.deterministic, p.sequences, walked, owned, p.size, p.value_size);
    };
    if (options.deterministic)
      return for_keys(queries).preceded_by(Call(
          by_queries, p.grid(q, owned, at), queries, keys, values, p.by_head(out), grad, lse,
          deltas, p.by_head(grad_q), p.query_starts, p.key_starts, p.scales.inner, p.scales.outer,
          options.causal, p.window, has_cap, p.sequences, owned, walked, p.size, p.value_size));

    const Temporary sums(q.device(), queries.shape(), f32, at);
    const Grid grid(cdiv(queries.shape(2), rows_at_once), queries.shape(1), queries.shape(0), at);
    return for_keys(sums)
        .preceded_by(Call(before, grid, p.by_head(out), grad, deltas, sums, p.size, p.value_size))
        .followed_by(Call(after, grid, sums, p.by_head(grad_q),
                          p.scales.inner * p.scales.outer / log2e, p.size));
  });
}

} // namespace tilejit::kernels
