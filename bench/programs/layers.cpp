// A language model's layers. x is (m, k), and weights are (n, k), as checkpoints have them.
#include "program.h"

namespace gallery {

PROGRAM(gemv, Tensor x, Tensor w, Tensor out, int64_t tn, int64_t tk) {
  static const Kernel kernel("gemv", [](View x, View w, View out, int tn, int tk) {
    Tile acc = zeros({tn, tk}, f32);
    for (Tile j : range(num_tiles(w, 1, tk)))
      acc += wide(load(w, {bid(0), j}, {tn, tk})) * wide(load(x, {0, j}, {1, tk}));
    store(out, {0, bid(0)}, reshape(astype(sum(acc, 1), out.dtype()), {1, tn}));
  });
  return Call(kernel, {cdiv(w.shape(0), tn)}, x, w, out, tn, tk);
}

// gelu 0: neither bias nor GELU; 1: by tanh; 2: the same with .approx; 3: by erf.
PROGRAM(linear, Tensor x, Tensor w, Tensor out, Tensor bias, int64_t tm, int64_t tn, int64_t tk,
        int64_t gelu) {
  static const Kernel kernel("linear", [](View x, View w, View out, View bias, int tm, int tn,
                                          int tk, int gelu) {
    Tile acc = zeros({tm, tn}, f32);
    for (Tile j : range(num_tiles(x, 1, tk)))
      acc = mma(load(x, {bid(0), j}, {tm, tk}), transpose(load(w, {bid(1), j}, {tn, tk})), acc);
    if (gelu) {
      Tile y = acc + load(bias, {bid(1)}, {tn});
      acc = 0.5 * y *
            (1 + (gelu == 3
                      ? erf(y * 0.70710678)
                      : tanh(0.7978845608 * (y + 0.044715 * y * y * y), {.approx = gelu == 2})));
    }
    store(out, {bid(0), bid(1)}, astype(acc, out.dtype()));
  });
  return Call(kernel, {cdiv(out.shape(0), tm), cdiv(out.shape(1), tn)}, x, w, out, bias, tm, tn, tk,
              gelu);
}

PROGRAM(plain_swiglu, Tensor x, Tensor gate, Tensor up, Tensor out, int64_t tm, int64_t tn,
        int64_t tk) {
  static const Kernel kernel(
      "swiglu", [](View x, View gate, View up, View out, int tm, int tn, int tk) {
        Tile g = zeros({tm, tn}, f32), u = zeros({tm, tn}, f32);
        for (Tile k : range(num_tiles(x, 1, tk))) {
          Tile a = load(x, {bid(0), k}, {tm, tk});
          g = mma(a, transpose(load(gate, {bid(1), k}, {tn, tk})), g);
          u = mma(a, transpose(load(up, {bid(1), k}, {tn, tk})), u);
        }
        store(out, {bid(0), bid(1)}, astype(g / (1 + exp(-g)) * u, out.dtype()));
      });
  return Call(kernel, {cdiv(out.shape(0), tm), cdiv(out.shape(1), tn)}, x, gate, up, out, tm, tn,
              tk);
}

// out = rms_norm(x, gain)·wᵀ in one pass: the squares are summed beside the product, which is
// scaled at the end.
PROGRAM(norm_linear, Tensor x, Tensor w, Tensor out, Tensor gain, int64_t tm, int64_t tn,
        int64_t tk) {
  static const Kernel kernel(
      "norm_linear", [](View x, View w, View out, View gain, int tm, int tn, int tk) {
        Tile acc = zeros({tm, tn}, f32), squares = zeros({tm, 1}, f32);
        for (Tile j : range(num_tiles(x, 1, tk))) {
          Tile a = wide(load(x, {bid(0), j}, {tm, tk}));
          squares += sum(a * a, 1, {.keepdims = true});
          acc = mma(astype(a * load(gain, {j}, {tk}), w.dtype()),
                    transpose(load(w, {bid(1), j}, {tn, tk})), acc);
        }
        store(out, {bid(0), bid(1)}, astype(acc * rsqrt(squares / x.shape(1) + 1e-5), out.dtype()));
      });
  return Call(kernel, {cdiv(out.shape(0), tm), cdiv(out.shape(1), tn)}, x, w, out, gain, tm, tn,
              tk);
}

// w is (expert, n, k), and out (token * top + choice, n). `slots` sorts its rows by expert, padded
// to whole tiles; `experts` has one a tile, or -1. With `sorted`, a first kernel gathers the rows.
PROGRAM(moe, Tensor x, Tensor w, Tensor out, Tensor slots, Tensor experts, int64_t tm, int64_t tn,
        int64_t tk, int64_t top, bool sorted) {
  static const Kernel kernel("moe", [](View x, View w, View out, View slots, View experts, int tm,
                                       int tn, int tk, int top, bool sorted) {
    Tile i = bid(1), j = bid(0), expert = load(experts, {i}, {});
    if_then(expert >= 0, [&] {
      Tile slot = reshape(load(slots, {i}, {tm}), {tm, 1}), acc = zeros({tm, tn}, f32);
      for (Tile g : range(num_tiles(x, 1, tk))) {
        Tile a = sorted ? load(x, {i, g}, {tm, tk}) : gather(x, {slot / top, g * tk + row(tk)});
        acc = mma(a, transpose(reshape(load(w, {expert, j, g}, {1, tn, tk}), {tn, tk})), acc);
      }
      scatter(out, {slot, j * tn + row(tn)}, astype(acc, out.dtype()));
    });
  });
  static const Kernel sorter("sort_rows", [](View x, View slots, View out, int top, int width) {
    store(out, {bid(0), 0}, load(x, {load(slots, {bid(0)}, {}) / top, 0}, {1, width}));
  });
  const Grid grid(cdiv(w.shape(1), tn), experts.shape(0));
  if (!sorted) return Call(kernel, grid, x, w, out, slots, experts, tm, tn, tk, top, false);
  const Temporary rows = scratch({slots.shape(0), x.shape(1)}, x.dtype());
  return Call(kernel, grid, rows, w, out, slots, experts, tm, tn, tk, top, true)
      .preceded_by(Call(sorter, {slots.shape(0)}, x, slots, rows, top, round_up(x.shape(1))));
}

} // namespace gallery
