// h[t] = a[t] h[t - 1] + b[t], as a scan.
#include "program.h"

namespace gallery {

namespace {

Tiles compose(const Tiles& x, const Tiles& y) { return {x[0] * y[0], x[1] * y[0] + y[1]}; }

} // namespace

// Tensors are (rows, length).
PROGRAM(recurrence, Tensor a, Tensor b, Tensor h, int64_t rows, int64_t tile) {
  static const Kernel kernel("recurrence", [](View a, View b, View h, int rows, int tile) {
    Tile state = zeros({rows, 1}, f32);
    for (Tile j : range(num_tiles(a, 1, tile))) {
      Tiles run = scan({load(a, {bid(0), j}, {rows, tile}), load(b, {bid(0), j}, {rows, tile})}, 1,
                       compose);
      Tile states = run[0] * state + run[1];
      store(h, {bid(0), j}, states);
      state = extract(states, {0, tile - 1}, {rows, 1});
    }
  });
  return Call(kernel, {cdiv(a.shape(0), rows)}, a, b, h, rows, tile);
}

// Mamba's: u, dt and y are (B, D, L), a (D, 16), and b and c (B, 16, L).
PROGRAM(selective_scan, Tensor u, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor y, int64_t tile) {
  static const Kernel kernel(
      "selective_scan", [](View u, View dt, View a, View b, View c, View y, int tile) {
        Tile d = bid(0), batch = bid(1), rate = transpose(load(a, {d, 0}, {1, 16})) * log2e,
             state = zeros({1, 16, 1}, f32);
        for (Tile j : range(num_tiles(u, 2, tile))) {
          Tile step = astype(load(dt, {batch, d, j}, {1, 1, tile}), f32);
          Tiles run = scan({exp2(step * rate, fast), step * load(u, {batch, d, j}, {1, 1, tile}) *
                                                         load(b, {batch, 0, j}, {1, 16, tile})},
                           2, compose);
          Tile states = run[0] * state + run[1];
          store(y, {batch, d, j},
                astype(sum(states * load(c, {batch, 0, j}, {1, 16, tile}), 1, {.keepdims = true}),
                       y.dtype()));
          state = extract(states, {0, 0, tile - 1}, {1, 16, 1});
        }
      });
  return Call(kernel, {u.shape(1), u.shape(0)}, u, dt, a, b, c, y, tile);
}

// The same with fma spelled out, and the last state taken by a masked sum, as in Triton.
PROGRAM(selective_scan_spelled, Tensor u, Tensor dt, Tensor a, Tensor b, Tensor c, Tensor y,
        int64_t tile) {
  static const Kernel kernel(
      "selective_scan_spelled", [](View u, View dt, View a, View b, View c, View y, int tile) {
        Tile d = bid(0), batch = bid(1), rate = transpose(load(a, {d, 0}, {1, 16})) * log2e,
             state = zeros({1, 16, 1}, f32);
        for (Tile j : range(num_tiles(u, 2, tile))) {
          Tile step = astype(load(dt, {batch, d, j}, {1, 1, tile}), f32);
          Tiles run = scan({exp2(step * rate, fast), step * load(u, {batch, d, j}, {1, 1, tile}) *
                                                         load(b, {batch, 0, j}, {1, 16, tile})},
                           2, [](const Tiles& x, const Tiles& y) -> Tiles {
                             return {x[0] * y[0], fma(x[1], y[0], y[1])};
                           });
          Tile states = fma(run[0], state, run[1]);
          store(y, {batch, d, j},
                astype(sum(states * load(c, {batch, 0, j}, {1, 16, tile}), 1, {.keepdims = true}),
                       y.dtype()));
          state = sum(where(arange(tile) == tile - 1, states, 0), 2, {.keepdims = true});
        }
      });
  return Call(kernel, {u.shape(1), u.shape(0)}, u, dt, a, b, c, y, tile);
}

} // namespace gallery
