// Attention over whole sequences.
#include "softmax.h"

namespace gallery {

// The algorithm as the FlashAttention-2 paper states it, with no tricks.
PROGRAM(plain_attention, Tensor q, Tensor k, Tensor v, Tensor out, bool causal, int64_t tm,
        int64_t tn) {
  static const Kernel kernel("attention", [](View q, View k, View v, View out, Scalar<float> scale,
                                             bool causal, int tm, int tn, int d) {
    Tile i = bid(0), h = bid(1), b = bid(2);
    Tile query = reshape(load(q, {b, h, i, 0}, {1, 1, tm, d}), {tm, d});
    Tile m = full({tm, 1}, -INFINITY, f32), l = zeros({tm, 1}, f32), acc = zeros({tm, d}, f32);
    for (Tile j : range(causal ? cdiv((i + 1) * tm, tn) : num_tiles(k, 2, tn))) {
      Tile key = reshape(load(k, {b, h, j, 0}, {1, 1, tn, d}), {tn, d});
      Tile s = mma(query, transpose(key), zeros({tm, tn}, f32)) * scale;
      Tile column = j * tn + reshape(arange(tn), {1, tn});
      s = where(causal ? column <= i * tm + reshape(arange(tm), {tm, 1}) : column < k.shape(2), s,
                -INFINITY);
      Tile top = maximum(m, max(s, 1, {.keepdims = true}));
      Tile p = exp(s - top), alpha = exp(m - top);
      l = l * alpha + sum(p, 1, {.keepdims = true});
      acc = mma(astype(p, v.dtype()), reshape(load(v, {b, h, j, 0}, {1, 1, tn, d}), {tn, d}),
                acc * alpha);
      m = top;
    }
    store(out, {b, h, i, 0}, reshape(astype(acc / l, out.dtype()), {1, 1, tm, d}));
  });
  return Call(kernel, {cdiv(q.shape(2), tm), q.shape(1), q.shape(0)}, q, k, v, out,
              1 / std::sqrt(double(q.shape(3))), causal, tm, tn, q.shape(3));
}

// Tensors are (token, head, d), and `starts` bounds the sequences. It slices the views, or uses
// load_at.
PROGRAM(varlen, Tensor q, Tensor k, Tensor v, Tensor out, Tensor starts, int64_t tm, int64_t tn,
        int64_t longest, bool sliced) {
  static const Kernel kernel("varlen", [](View q, View k, View v, View out, View starts,
                                          Scalar<float> scale, int tm, int tn, int d, bool sliced) {
    Tile i = num_blocks(0) - 1 - bid(0), h = bid(1), kh = h / (q.shape(1) / k.shape(1));
    Tile first = load(starts, {bid(2)}, {}), last = load(starts, {bid(2) + 1}, {});
    const auto rows = [&](View x, Tile head, Tile index, int count) {
      return reshape(sliced ? load(x.slice(0, first, last), {index, head, 0}, {count, 1, d})
                            : load_at(x, {first + index * count, head, 0}, {count, 1, d}),
                     {count, d});
    };
    if_then(i * tm < last - first, [&] {
      Tile query = rows(q, h, i, tm), acc = zeros({tm, d}, f32);
      Softmax soft(tm);
      for (Tile j : range(cdiv(minimum((i + 1) * tm, last - first), tn))) {
        Tile s = mma(query, transpose(rows(k, kh, j, tn)), zeros({tm, tn}, f32)) * scale;
        if_then((j + 1) * tn > i * tm,
                [&] { s = where(j * tn + row(tn) <= i * tm + column(tm), s, -INFINITY); });
        Tile p = soft.take(s, v.dtype());
        acc = mma(p, rows(v, kh, j, tn), acc * soft.decay);
      }
      store(out.slice(0, first, last), {i, h, 0},
            reshape(astype(acc / soft.total, out.dtype()), {tm, 1, d}));
    });
  });
  const int64_t d = q.shape(2);
  return Call(kernel, {cdiv(longest, tm), q.shape(1), starts.shape(0) - 1}, q, k, v, out, starts,
              log2e / std::sqrt(double(d)), tm, tn, d, sliced);
}

// Tensors are (batch, head, token, d), and a head is one tile or two, of d0 and d1. A window or cap
// of 0 is none.
PROGRAM(causal_attention, Tensor q, Tensor k, Tensor v, Tensor out, int64_t tm, int64_t tn,
        int64_t d0, int64_t d1, int64_t window, int64_t cap, bool approx) {
  static const Kernel kernel("causal", [](View q, View k, View v, View out, Scalar<float> scale,
                                          int tm, int tn, int d0, int d1, int window, int cap,
                                          bool approx) {
    Tile i = num_blocks(0) - 1 - bid(0), h = bid(1), b = bid(2), kh = h / (q.shape(1) / k.shape(1));
    const auto rows = [&](View x, Tile head, Tile index, int count, bool rest) {
      return reshape(load(x, {b, head, index, rest ? d0 / d1 : 0}, {1, 1, count, rest ? d1 : d0}),
                     {count, -1});
    };
    Tile q0 = rows(q, h, i, tm, false), acc0 = zeros({tm, d0}, f32), q1, acc1;
    if (d1) q1 = rows(q, h, i, tm, true), acc1 = zeros({tm, d1}, f32);
    Softmax soft(tm);
    for (Tile j :
         range(window ? maximum(i * tm - window + 1, 0) / tn : Tile(0), cdiv((i + 1) * tm, tn))) {
      Tile s = mma(q0, transpose(rows(k, kh, j, tn, false)), zeros({tm, tn}, f32));
      if (d1) s = mma(q1, transpose(rows(k, kh, j, tn, true)), s);
      s = cap ? tanh(s * (scale / cap), {.approx = approx}) * (cap * log2e) : s * (scale * log2e);
      Tile edge = (j + 1) * tn > i * tm;
      if (window) edge = edge || j * tn <= (i + 1) * tm - window;
      if_then(edge, [&] {
        Tile back = i * tm + column(tm) - j * tn - row(tn);
        s = where(window ? back >= 0 && back < window : back >= 0, s, -INFINITY);
      });
      Tile p = soft.take(s, v.dtype());
      acc0 = mma(p, rows(v, kh, j, tn, false), acc0 * soft.decay);
      if (d1) acc1 = mma(p, rows(v, kh, j, tn, true), acc1 * soft.decay);
    }
    store(out, {b, h, i, 0}, reshape(astype(acc0 / soft.total, out.dtype()), {1, 1, tm, d0}));
    if (d1)
      store(out, {b, h, i, d0 / d1},
            reshape(astype(acc1 / soft.total, out.dtype()), {1, 1, tm, d1}));
  });
  return Call(kernel, {cdiv(q.shape(2), tm), q.shape(1), q.shape(0)}, q, k, v, out,
              1 / std::sqrt(double(q.shape(3))), tm, tn, d0, d1, window, cap, approx);
}

// Tensors are (batch x head, token, d): o = q·state + tril(q·kᵀ)·v, then state += kᵀ·v. A block
// owns tv columns of v.
PROGRAM(linear_attention, Tensor q, Tensor k, Tensor v, Tensor out, int64_t chunk, int64_t tv) {
  static const Kernel kernel("linear_attention", [](View q, View k, View v, View out, int chunk,
                                                    int tv, int d) {
    Tile j = bid(0), h = bid(1), state = zeros({d, tv}, f32);
    for (Tile c : range(num_tiles(q, 1, chunk))) {
      Tile qc = reshape(load(q, {h, c, 0}, {1, chunk, d}), {chunk, d}),
           kt = transpose(reshape(load(k, {h, c, 0}, {1, chunk, d}), {chunk, d}));
      Tile vc = reshape(load(v, {h, c, j}, {1, chunk, tv}), {chunk, tv});
      Tile s = where(row(chunk) <= column(chunk), mma(qc, kt, zeros({chunk, chunk}, f32)), 0);
      Tile o =
          mma(astype(s, v.dtype()), vc, mma(qc, astype(state, q.dtype()), zeros({chunk, tv}, f32)));
      store(out, {h, c, j}, reshape(astype(o, out.dtype()), {1, chunk, tv}));
      state = mma(kt, vc, state);
    }
  });
  return Call(kernel, {cdiv(v.shape(2), tv), q.shape(0)}, q, k, v, out, chunk, tv, q.shape(2));
}

} // namespace gallery
