// Attention in one pass over the keys (Dao et al., FlashAttention): a block owns some queries, and
// keeps each one's running maximum, sum and output.
#include "attention.h"

namespace tilejit::kernels {
namespace {

void attend(View all_q, View all_k, View all_v, View out, View lse, View query_starts,
            View key_starts, Scalar<float> inner, Scalar<float> outer, Causal causal, int window,
            bool has_cap, bool has_lse, int sequences, int tm, int tn, int size, int value_size) {
  // Later queries see more keys, so they start first.
  const Place place(num_blocks(0) - 1 - bid(0), query_starts, sequences, tm);
  const View q = place.of(all_q, query_starts), k = place.of(all_k, key_starts),
             v = place.of(all_v, key_starts);
  const Tile b = place.batch, i = place.tile, head = bid(1),
             key_head = head / (q.shape(1) / k.shape(1));
  const Band band{q.shape(2), k.shape(2), causal, window};
  Tile end = band.end_key(i * tm + tm - 1);
  if (place.is_ragged) end = where(i * tm < band.queries, end, 0);

  const Tile queries = load(q, {b, head, i, 0}, {tm, size});
  RunningSoftmax softmax({tm, 1}, 8);
  Tile acc = zeros({tm, value_size}, f32);
  for (const Tile j : range(band.first_key(i * tm) / tn, cdiv(end, tn))) {
    Tile scores = mma(queries, tilejit::transpose(load(k, {b, key_head, j, 0}, {tn, size})));
    if (has_cap) scores = tanh(scores * inner, fast);
    if_then(band.cuts(i * tm, tm, j * tn, tn), [&] {
      scores =
          where(band.sees(i * tm + column(arange(tm)), j * tn, arange(tn)), scores, minus_infinity);
    });
    const Tile weights = astype(softmax.take(scores, outer), v.dtype());
    acc = mma(weights, load(v, {b, key_head, j, 0}, {tn, value_size}), acc * softmax.decay);
  }
  store(place.of(out, query_starts), {b, head, i, 0}, astype(softmax.normalized(acc), out.dtype()));
  if (has_lse)
    store(place.of(lse, query_starts), {b, head, i},
          reshape(softmax.log2_total() * std::numbers::ln2, {tm}));
}

/// Queries and keys. Larger tiles overlap more of the softmax, but waste more at the edges.
std::pair<int64_t, int64_t> tile_for(const std::string& arch, int64_t size, bool has_few_edges) {
  if (arch != "sm_90a") return {64, size > 128 ? 32 : 64};
  if (size > 128) return {128, 64};
  if (size > 64) return {128, 128};
  return has_few_edges ? std::pair(256, 64) : std::pair(64, 128);
}

} // namespace

AttentionProblem::AttentionProblem(const Checks& check, const Tensor& q, const Tensor& k,
                                   const Tensor& v, const Tensor& out,
                                   const AttentionOptions& options)
    : is_ragged(options.ragged), query_starts(options.ragged ? options.ragged->query_starts : q),
      key_starts(options.ragged ? options.ragged->key_starts : q),
      sequences(is_ragged ? std::max<int64_t>(covering(query_starts.size() - 1), 32) : 0),
      window(checked_window(check, options.window)),
      scales(check, options.scale, options.soft_cap, check.head_size("q", q, is_ragged ? 3 : 4)) {
  const auto with_last = [](Shape shape, int64_t extent) {
    shape.back() = extent;
    return shape;
  };
  size = cdiv(q.shape(-1), 16) * 16;
  value_size = cdiv(check.head_size("v", v, q.rank()), 16) * 16;
  check.rank("k", k, q.rank());
  check.shape("k", k,
              is_ragged ? with_last(k.shape(), q.shape(2))
                        : Shape{q.shape(0), k.shape(1), k.shape(2), q.shape(3)});
  check.shape("v", v, with_last(k.shape(), v.shape(-1)));
  check.shape("out", out, with_last(q.shape(), v.shape(-1)));
  check.halves("q", q);
  check.dtype("k", k, q.dtype());
  check.dtype("v", v, q.dtype());
  check.that(k.shape(1) > 0 && q.shape(1) % k.shape(1) == 0,
             "the heads of q must be a multiple of the heads of k");
  if (options.lse) {
    check.shape("lse", *options.lse, Shape(q.shape().begin(), q.shape().end() - 1));
    check.dtype("lse", *options.lse, f32);
  }
  if (!is_ragged) return;
  check.that(query_starts.size() >= 1 && query_starts.size() <= (1 << 16) + 1,
             "query_starts must have 1 to 65537 elements: one more than there are sequences");
  check.indices("query_starts", query_starts, {query_starts.size()});
  check.indices("key_starts", key_starts, {query_starts.size()});
}

Tensor AttentionProblem::by_head(const Tensor& x) const {
  if (!is_ragged) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin(), 1);
  return x.reshape(shape).permute(x.rank() == 3 ? std::vector{0, 2, 1, 3} : std::vector{0, 2, 1});
}

Grid AttentionProblem::grid(const Tensor& x, int64_t tile, Location at) const {
  if (is_ragged) return {x.shape(0) / tile + query_starts.size() - 1, x.shape(1), 1, at};
  return {cdiv(x.shape(2), tile), x.shape(1), x.shape(0), at};
}

Call attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
               const AttentionOptions& options, Location at) {
  static const Kernel kernel("attention", attend);

  const Checks check("attention", at);
  const AttentionProblem p(check, q, k, v, out, options);
  check.apart(out, {&k, &v});

  const bool has_few_edges = options.causal == Causal::none && !p.window && !p.is_ragged &&
                             std::min(q.shape(2), k.shape(2)) >= 1024;
  return Call::by_target(q.device(), [=](const std::string& arch) {
    const auto [tm, tn] = tile_for(arch, std::max(p.size, p.value_size), has_few_edges);
    return Call(kernel, p.grid(q, tm, at), p.by_head(q), p.by_head(k), p.by_head(v), p.by_head(out),
                p.by_head(options.lse.value_or(q)), p.query_starts, p.key_starts, p.scales.inner,
                p.scales.outer, options.causal, p.window, options.soft_cap > 0,
                options.lse.has_value(), p.sequences, tm, tn, p.size, p.value_size);
  });
}

Call attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, bool causal,
               Location at) {
  return attention(q, k, v, out, {.causal = causal ? Causal::top_left : Causal::none}, at);
}

} // namespace tilejit::kernels
