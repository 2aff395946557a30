// Convolutions and stencils, with zeros outside.
#include "program.h"

namespace gallery {

// 3x3: x is (N, H, W, C), w (K, 3, 3, C) and y (N, H, W, K). A block owns a window of tb images by
// th by tw pixels, and tn output channels.
PROGRAM(conv_window, Tensor x, Tensor w, Tensor y, int64_t tb, int64_t th, int64_t tw, int64_t tn,
        int64_t tc) {
  static const Kernel kernel(
      "conv_window", [](View x, View w, View y, int tb, int th, int tw, int tn, int tc) {
        Tile across = num_tiles(x, 2, tw), i = bid(1) / across, j = bid(1) % across,
             steps = num_tiles(x, 3, tc), acc = zeros({tb * th * tw, tn}, f32);
        for (Tile step : range(9 * steps)) {
          Tile c = step % steps, r = step / steps / 3, s = step / steps % 3;
          Tile pixels = reshape(
              load_at(x, {bid(2) * tb, i * th + r - 1, j * tw + s - 1, c * tc}, {tb, th, tw, tc}),
              {-1, tc});
          acc = mma(pixels,
                    transpose(reshape(load(w, {bid(0), r, s, c}, {tn, 1, 1, tc}), {tn, tc})), acc);
        }
        store(y, {bid(2), i, j, bid(0)}, reshape(astype(acc, y.dtype()), {tb, th, tw, tn}));
      });
  return Call(
      kernel,
      {cdiv(y.shape(3), tn), cdiv(y.shape(1), th) * cdiv(y.shape(2), tw), cdiv(y.shape(0), tb)}, x,
      w, y, tb, th, tw, tn, tc);
}

// A block owns a run of tm pixels, as in every Triton convolution.
PROGRAM(conv_gather, Tensor x, Tensor w, Tensor y, int64_t tm, int64_t tn, int64_t tc) {
  static const Kernel kernel("conv_gather", [](View x, View w, View y, int tm, int tn, int tc) {
    Tile pixel = bid(1) * tm + column(arange(tm)), j = pixel % x.shape(2),
         i = pixel / x.shape(2) % x.shape(1), image = pixel / x.shape(2) / x.shape(1);
    Tile steps = num_tiles(x, 3, tc), acc = zeros({tm, tn}, f32);
    for (Tile step : range(9 * steps)) {
      Tile c = step % steps, r = step / steps / 3, s = step / steps % 3;
      acc = mma(gather(x, {image, i + r - 1, j + s - 1, c * tc + arange(tc)}),
                transpose(reshape(load(w, {bid(0), r, s, c}, {tn, 1, 1, tc}), {tn, tc})), acc);
    }
    scatter(y, {image, i, j, bid(0) * tn + arange(tn)}, astype(acc, y.dtype()));
  });
  return Call(kernel, {cdiv(y.shape(3), tn), cdiv(y.size() / y.shape(3), tm)}, x, w, y, tm, tn, tc);
}

// Depthwise and causal, of width 4, with SiLU. x is (B, D, L), and w (D, 4).
PROGRAM(conv1d, Tensor x, Tensor w, Tensor y, int64_t td, int64_t tl, bool approx) {
  static const Kernel kernel("conv1d", [](View x, View w, View y, int td, int tl, bool approx) {
    Tile acc = zeros({1, td, tl}, f32);
    for (int tap = 0; tap < 4; ++tap)
      acc += astype(load_at(x, {bid(2), bid(1) * td, bid(0) * tl + tap - 3}, {1, td, tl}), f32) *
             load(w, {bid(1), tap}, {td, 1});
    store(y, {bid(2), bid(1), bid(0)},
          astype(div(acc, 1 + exp(-acc, {.approx = approx}), {.approx = approx}), y.dtype()));
  });
  return Call(kernel, {cdiv(x.shape(2), tl), cdiv(x.shape(1), td), x.shape(0)}, x, w, y, td, tl,
              approx);
}

PROGRAM(stencil_2d, Tensor u, Tensor out, int64_t ty, int64_t tx) {
  static const Kernel kernel("stencil_2d", [](View u, View out, int ty, int tx) {
    const auto at = [&](int y, int x) {
      return load_at(u, {bid(1) * ty + y, bid(0) * tx + x}, {ty, tx});
    };
    store(out, {bid(1), bid(0)},
          0.5 * at(0, 0) + 0.125 * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)));
  });
  return Call(kernel, {cdiv(u.shape(1), tx), cdiv(u.shape(0), ty)}, u, out, ty, tx);
}

PROGRAM(stencil_3d, Tensor u, Tensor out, int64_t tz, int64_t ty, int64_t tx) {
  static const Kernel kernel("stencil_3d", [](View u, View out, int tz, int ty, int tx) {
    const auto at = [&](int z, int y, int x) {
      return load_at(u, {bid(2) * tz + z, bid(1) * ty + y, bid(0) * tx + x}, {tz, ty, tx});
    };
    store(out, {bid(2), bid(1), bid(0)},
          0.25 * at(0, 0, 0) + 0.125 * (at(-1, 0, 0) + at(1, 0, 0) + at(0, -1, 0) + at(0, 1, 0) +
                                        at(0, 0, -1) + at(0, 0, 1)));
  });
  return Call(kernel, {cdiv(u.shape(2), tx), cdiv(u.shape(1), ty), cdiv(u.shape(0), tz)}, u, out,
              tz, ty, tx);
}

} // namespace gallery
