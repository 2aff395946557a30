// Attention of one new token over a paged cache.
#include "softmax.h"

namespace gallery {

namespace {

// part (batch, split, head, d) and lse (batch, split, head) to out (batch, head, d).
const Kernel merge("merge", [](View part, View lse, View out, int splits, int d) {
  Tile b = bid(1), h = bid(0);
  Tile l = load(lse, {b, 0, h}, {1, splits, 1}, {.padding = -INFINITY}), w = exp2(l - max(l));
  Tile o =
      sum(load(part, {b, 0, h, 0}, {1, splits, 1, d}) * reshape(w, {1, splits, 1, 1}), 1) / sum(w);
  store(out, {b, h, 0}, astype(o, out.dtype()));
});

} // namespace

// q is (batch, head, d), and the caches (page, 16, kv head, d). A trip takes tn tokens.
// how 0: one load a page, joined by cat if a trip has several; 1: a gather; 2: as 0, but q is read
// by load_at and not through a slice.
PROGRAM(paged, Tensor q, Tensor kc, Tensor vc, Tensor table, Tensor lengths, Tensor out,
        int64_t how, int64_t tn, int64_t splits) {
  static const Kernel kernel("paged", [](View q, View kc, View vc, View table, View lengths,
                                         View part, View lse, Scalar<float> scale, int how, int tn,
                                         int group, int d) {
    Tile h = bid(0), split = bid(1), b = bid(2), length = load(lengths, {b}, {});
    Tile query =
        reshape(how == 2 ? load_at(q, {b, h * group, 0}, {1, 16, d})
                         : load(q.slice(1, h * group, (h + 1) * group), {b, 0, 0}, {1, 16, d}),
                {16, d});
    Tile trips = cdiv(length, tn), each = cdiv(trips, num_blocks(1)), acc = zeros({16, d}, f32);
    Softmax soft(16);
    for (Tile j : range(split * each, minimum(trips, (split + 1) * each))) {
      const auto fetch = [&](View cache) {
        if (how == 1) {
          Tile at = j * tn + column(tn);
          return gather(cache, {gather(table, {b, at / 16}), at % 16, h, row(d)});
        }
        Tiles pages;
        for (int p = 0; p < tn / 16; ++p)
          pages.push_back(reshape(
              load(cache, {load(table, {b, j * (tn / 16) + p}, {}), 0, h, 0}, {1, 16, 1, d}),
              {16, d}));
        for (size_t left = pages.size(); left > 1; left /= 2)
          for (size_t p = 0; p < left / 2; ++p) pages[p] = cat(pages[2 * p], pages[2 * p + 1], 0);
        return pages[0];
      };
      Tile s = mma(query, transpose(astype(fetch(kc), q.dtype())), zeros({16, tn}, f32)) * scale;
      Tile p = soft.take(where(j * tn + row(tn) < length, s, -INFINITY), q.dtype());
      acc = mma(p, astype(fetch(vc), q.dtype()), acc * soft.decay);
    }
    store(part.slice(2, h * group, (h + 1) * group), {b, split, 0, 0},
          reshape(acc / maximum(soft.total, 1e-30), {1, 1, 16, d}));
    store(lse.slice(2, h * group, (h + 1) * group), {b, split, 0},
          reshape(soft.top + log2(soft.total), {1, 1, 16}));
  });
  const int64_t b = q.shape(0), heads = q.shape(1), d = q.shape(2), kv = kc.shape(2);
  const Temporary part = scratch({b, splits, heads, d}, f32),
                  lse = scratch({b, splits, heads}, f32);
  return Call(kernel, {kv, splits, b}, q, kc, vc, table, lengths, part, lse,
              log2e / std::sqrt(double(d)), how, tn, heads / kv, d)
      .followed_by(Call(merge, {heads, b}, part, lse, out, round_up(splits), d));
}

// q is (batch, head, 512 + 64), and the cache (page, 64, 512 + 64). A block owns th heads and tv
// columns of the result: 512 is natural, and fewer avoids spills by computing the scores more than
// once.
PROGRAM(mla, Tensor q, Tensor cache, Tensor table, Tensor lengths, Tensor out, int64_t th,
        int64_t tn, int64_t splits, int64_t tv) {
  static const Kernel kernel("mla", [](View q, View cache, View table, View lengths, View part,
                                       View lse, Scalar<float> scale, int th, int tn, int tv) {
    Tile h = bid(0) / (512 / tv), piece = bid(0) % (512 / tv), split = bid(1), b = bid(2),
         length = load(lengths, {b}, {});
    Tile qc = reshape(load(q, {b, h, 0}, {1, th, 512}), {th, 512}),
         qr = reshape(load(q, {b, h, 8}, {1, th, 64}), {th, 64});
    Tile trips = cdiv(length, tn), each = cdiv(trips, num_blocks(1)), acc = zeros({th, tv}, f32);
    Softmax soft(th);
    for (Tile j : range(split * each, minimum(trips, (split + 1) * each))) {
      Tile page = load(table, {b, j / (64 / tn)}, {}), within = j % (64 / tn);
      Tile c = reshape(load(cache, {page, within, 0}, {1, tn, 512}), {tn, 512}),
           r = reshape(load(cache, {page, within, 8}, {1, tn, 64}), {tn, 64});
      Tile s = mma(qr, transpose(r), mma(qc, transpose(c), zeros({th, tn}, f32))) * scale;
      Tile p = soft.take(where(j * tn + row(tn) < length, s, -INFINITY), cache.dtype());
      acc =
          mma(p, tv == 512 ? c : reshape(load(cache, {page, within, piece}, {1, tn, tv}), {tn, tv}),
              acc * soft.decay);
    }
    store(part, {b, split, h, piece}, reshape(acc / maximum(soft.total, 1e-30), {1, 1, th, tv}));
    store(lse, {b, split, h}, reshape(soft.top + log2(soft.total), {1, 1, th}));
  });
  const int64_t b = q.shape(0), heads = q.shape(1);
  const Temporary part = scratch({b, splits, heads, 512}, f32),
                  lse = scratch({b, splits, heads}, f32);
  return Call(kernel, {cdiv(heads, th) * 512 / tv, splits, b}, q, cache, table, lengths, part, lse,
              log2e / std::sqrt(576.), th, tn, tv)
      .followed_by(Call(merge, {heads, b}, part, lse, out, round_up(splits), 512));
}

} // namespace gallery
