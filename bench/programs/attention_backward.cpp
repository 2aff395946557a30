// Causal attention's gradients. Tensors are (batch x head, token, d), and g is the gradient of o.
#include "program.h"

namespace gallery {

namespace {

const Kernel delta_kernel("delta", [](View o, View g, View delta, int d) {
  Tile product = astype(load(o, {bid(1), bid(0), 0}, {1, 64, d}), f32) *
                 load(g, {bid(1), bid(0), 0}, {1, 64, d});
  store(delta, {bid(1), bid(0)}, sum(product, 2));
});

void keys_backward(View q, View k, View v, View g, View lse, View delta, View dq, View dk, View dv,
                   Scalar<float> scale, int tn, int tm, int d, bool with_dq) {
  Tile j = bid(0), h = bid(1), key = matrix(k, h, j, tn, d), value = matrix(v, h, j, tn, d);
  Tile dkey = zeros({tn, d}, f32), dvalue = zeros({tn, d}, f32);
  for (Tile i : range(j * tn / tm, num_tiles(q, 1, tm))) {
    Tile query = matrix(q, h, i, tm, d), grad = matrix(g, h, i, tm, d);
    Tile s = mma(key, transpose(query), zeros({tn, tm}, f32));
    Tile p = exp2(s * (scale * log2e) - load(lse, {h, i}, {1, tm}) * log2e, fast);
    if_then(i * tm < (j + 1) * tn,
            [&] { p = where(i * tm + arange(tm) >= j * tn + column(arange(tn)), p, 0); });
    dvalue = mma(astype(p, g.dtype()), grad, dvalue);
    Tile dp = mma(value, transpose(grad), zeros({tn, tm}, f32));
    Tile ds = astype(p * (dp - load(delta, {h, i}, {1, tm})), q.dtype());
    dkey = mma(ds, query, dkey);
    if (with_dq)
      atomic_add(dq, {h, i * tm + column(arange(tm)), arange(d)},
                 mma(transpose(ds), key, zeros({tm, d}, f32)), relaxed);
  }
  put(dk, h, j, dkey * scale);
  put(dv, h, j, dvalue);
}
const Kernel keys_kernel("attention_dkdv", keys_backward);

const Kernel queries_kernel("attention_dq", [](View q, View k, View v, View g, View lse, View delta,
                                               View dq, Scalar<float> scale, int tm, int tn,
                                               int d) {
  Tile i = num_blocks(0) - 1 - bid(0), h = bid(1), query = matrix(q, h, i, tm, d),
       grad = matrix(g, h, i, tm, d);
  Tile l = transpose(load(lse, {h, i}, {1, tm})) * log2e,
       dl = transpose(load(delta, {h, i}, {1, tm})), acc = zeros({tm, d}, f32);
  for (Tile j : range(cdiv((i + 1) * tm, tn))) {
    Tile key = matrix(k, h, j, tn, d);
    Tile p = exp2(mma(query, transpose(key), zeros({tm, tn}, f32)) * (scale * log2e) - l, fast);
    if_then((j + 1) * tn > i * tm,
            [&] { p = where(i * tm + column(arange(tm)) >= j * tn + arange(tn), p, 0); });
    Tile dp = mma(grad, transpose(matrix(v, h, j, tn, d)), zeros({tm, tn}, f32));
    acc = mma(astype(p * (dp - dl), k.dtype()), key, acc);
  }
  put(dq, h, i, acc * scale);
});

} // namespace

// Two passes, each with its own tiles of keys and of queries.
PROGRAM(attention_backward, Tensor q, Tensor k, Tensor v, Tensor o, Tensor g, Tensor lse, Tensor dq,
        Tensor dk, Tensor dv, int64_t dk_keys, int64_t dk_queries, int64_t dq_queries,
        int64_t dq_keys) {
  const int64_t h = q.shape(0), s = q.shape(1), d = q.shape(2);
  const Temporary delta = scratch({h, s}, f32);
  return Call(keys_kernel, {cdiv(s, dk_keys), h}, q, k, v, g, lse, delta, dq, dk, dv,
              1 / std::sqrt(d), dk_keys, dk_queries, d, false)
      .preceded_by(Call(delta_kernel, {cdiv(s, 64), h}, o, g, delta, d))
      .followed_by(Call(queries_kernel, {cdiv(s, dq_queries), h}, q, k, v, g, lse, delta, dq,
                        1 / std::sqrt(d), dq_queries, dq_keys, d));
}

// One pass, with dQ summed by atomics, as FlashAttention-2 and 3 do.
PROGRAM(attention_backward_atomic, Tensor q, Tensor k, Tensor v, Tensor o, Tensor g, Tensor lse,
        Tensor dq, Tensor dk, Tensor dv, int64_t tn, int64_t tm) {
  static const Kernel clear("clear", [](View x, int d) {
    put(x, bid(1), bid(0), zeros({64, d}, f32));
  });
  static const Kernel finish("finish", [](View x, View out, Scalar<float> scale, int d) {
    put(out, bid(1), bid(0), matrix(x, bid(1), bid(0), 64, d) * scale);
  });
  const int64_t h = q.shape(0), s = q.shape(1), d = q.shape(2);
  const Temporary delta = scratch({h, s}, f32), sums = scratch({h, s, d}, f32);
  return Call(keys_kernel, {cdiv(s, tn), h}, q, k, v, g, lse, delta, sums, dk, dv, 1 / std::sqrt(d),
              tn, tm, d, true)
      .preceded_by(Call(delta_kernel, {cdiv(s, 64), h}, o, g, delta, d))
      .preceded_by(Call(clear, {cdiv(s, 64), h}, sums, d))
      .followed_by(Call(finish, {cdiv(s, 64), h}, sums, dq, 1 / std::sqrt(d), d));
}

} // namespace gallery
