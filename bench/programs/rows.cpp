// Reductions and normalisations along one axis of a matrix.
#include "program.h"

namespace gallery {

PROGRAM(plain_row_sum, Tensor x, Tensor out, int64_t tk) {
  static const Kernel kernel("row_sum", [](View x, View out, int tk) {
    Tile acc = zeros({1, tk}, f32);
    for (Tile j : range(num_tiles(x, 1, tk))) acc = acc + load(x, {bid(0), j}, {1, tk});
    store(out, {bid(0)}, astype(sum(acc, 1), out.dtype()));
  });
  return Call(kernel, {x.shape(0)}, x, out, tk);
}

PROGRAM(plain_column_sum, Tensor x, Tensor out, int64_t tm, int64_t tn) {
  static const Kernel kernel("column_sum", [](View x, View out, int tm, int tn) {
    Tile acc = zeros({tm, tn}, f32);
    for (Tile i : range(num_tiles(x, 0, tm))) acc = acc + load(x, {i, bid(0)}, {tm, tn});
    store(out, {bid(0)}, astype(sum(acc, 0), out.dtype()));
  });
  return Call(kernel, {cdiv(x.shape(1), tn)}, x, out, tm, tn);
}

PROGRAM(plain_row_max, Tensor x, Tensor out, int64_t width) {
  static const Kernel kernel("row_max", [](View x, View out, int width) {
    store(out, {bid(0)}, max(load(x, {bid(0), 0}, {1, width}, {.padding = -INFINITY}), 1));
  });
  return Call(kernel, {x.shape(0)}, x, out, width);
}

PROGRAM(plain_softmax, Tensor x, Tensor out, int64_t width) {
  static const Kernel kernel("softmax", [](View x, View out, int width) {
    Tile row = astype(load(x, {bid(0), 0}, {1, width}, {.padding = -INFINITY}), f32);
    Tile e = exp(row - max(row));
    store(out, {bid(0), 0}, astype(e / sum(e), out.dtype()));
  });
  return Call(kernel, {x.shape(0)}, x, out, width);
}

PROGRAM(plain_layer_norm, Tensor x, Tensor weight, Tensor bias, Tensor out) {
  static const Kernel kernel("layer_norm", [](View x, View weight, View bias, View out, int width) {
    Tile row = wide(load(x, {bid(0), 0}, {1, width}));
    row = row - sum(row) / width;
    row = row * rsqrt(sum(row * row) / width + 1e-5);
    store(out, {bid(0), 0},
          astype(row * load(weight, {0}, {width}) + load(bias, {0}, {width}), out.dtype()));
  });
  return Call(kernel, {x.shape(0)}, x, weight, bias, out, x.shape(1));
}

PROGRAM(add_norm, Tensor x, Tensor residual, Tensor weight, Tensor sums, Tensor out) {
  static const Kernel kernel("add_norm", [](View x, View residual, View weight, View sums, View out,
                                            int width) {
    Tile y = wide(load(x, {bid(0), 0}, {1, width})) + wide(load(residual, {bid(0), 0}, {1, width}));
    store(sums, {bid(0), 0}, astype(y, sums.dtype()));
    store(out, {bid(0), 0},
          astype(y * rsqrt(sum(y * y) / x.shape(1) + 1e-5) * load(weight, {0}, {width}),
                 out.dtype()));
  });
  return Call(kernel, {x.shape(0)}, x, residual, weight, sums, out, round_up(x.shape(1)));
}

// One scale for each `width` columns of a row. It multiplies by the inverse, or divides.
PROGRAM(quantise, Tensor x, Tensor out, Tensor scales, int64_t tm, int64_t width, bool inverse) {
  static const Kernel kernel(
      "quantise", [](View x, View out, View scales, int tm, int width, bool inverse) {
        Tile y = wide(load(x, {bid(1), bid(0)}, {tm, width})),
             scale = maximum(max(abs(y), 1, {.keepdims = true}), 1e-10) / 448;
        store(scales, {bid(1), bid(0)}, scale);
        store(out, {bid(1), bid(0)}, astype(inverse ? y * (1 / scale) : y / scale, out.dtype()));
      });
  return Call(kernel, {scales.shape(1), cdiv(x.shape(0), tm)}, x, out, scales, tm, width, inverse);
}

} // namespace gallery
