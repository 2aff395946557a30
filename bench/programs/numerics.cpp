// The FFT, sparse products and N bodies.
#include "program.h"

namespace gallery {

// Radix-2 Stockham. x is (batch, size, 2), and twiddles (size, 2), with exp(-i pi k / l) at l + k.
PROGRAM(fft, Tensor x, Tensor twiddles, Tensor out, int64_t tb) {
  static const Kernel kernel("fft", [](View x, View twiddles, View out, int tb, int size) {
    Tile z = load(x, {bid(0), 0, 0}, {tb, size, 2}), re = extract(z, {0, 0, 0}, {tb, size, 1}),
         im = extract(z, {0, 0, 1}, {tb, size, 1});
    for (int l = 1; l < size; l *= 2) {
      const auto half = [&](const Tile& v, int which) {
        return extract(reshape(v, {tb, l, size / l}), {0, 0, which}, {tb, l, size / l / 2});
      };
      Tile c = load(twiddles, {1, 0}, {l, 1}), s = load(twiddles, {1, 1}, {l, 1}), ar = half(re, 0),
           ai = half(im, 0), br = half(re, 1), bi = half(im, 1);
      Tile tr = c * br - s * bi, ti = c * bi + s * br;
      re = cat(ar + tr, ar - tr, 1);
      im = cat(ai + ti, ai - ti, 1);
    }
    store(out, {bid(0), 0, 0}, cat(re, im, 2));
  });
  return Call(kernel, {cdiv(x.shape(0), tb)}, x, twiddles, out, tb, x.shape(1));
}

// The same with each `extract` spelled as a masked sum.
PROGRAM(fft_by_sums, Tensor x, Tensor twiddles, Tensor out, int64_t tb) {
  static const Kernel kernel("fft_by_sums", [](View x, View twiddles, View out, int tb, int size) {
    const auto half = [&](const Tile& v, int before, int after, int which) {
      return sum(where(column(arange(2)) == which, reshape(v, {tb, before, 2, after}), 0), 2);
    };
    Tile z = load(x, {bid(0), 0, 0}, {tb, size, 2}), re = half(z, size, 1, 0),
         im = half(z, size, 1, 1);
    for (int l = 1; l < size; l *= 2) {
      const int m = size / l / 2;
      Tile c = load(twiddles, {1, 0}, {l, 1}), s = load(twiddles, {1, 1}, {l, 1}),
           ar = half(re, l, m, 0), ai = half(im, l, m, 0), br = half(re, l, m, 1),
           bi = half(im, l, m, 1);
      Tile tr = c * br - s * bi, ti = c * bi + s * br;
      re = cat(ar + tr, ar - tr, 1);
      im = cat(ai + ti, ai - ti, 1);
    }
    store(out, {bid(0), 0, 0}, cat(re, im, 2));
  });
  return Call(kernel, {cdiv(x.shape(0), tb)}, x, twiddles, out, tb, x.shape(1));
}

// CSR times a vector.
PROGRAM(spmv_row, Tensor starts, Tensor columns, Tensor values, Tensor x, Tensor y, int64_t tile) {
  static const Kernel kernel("spmv_row",
                             [](View starts, View columns, View values, View x, View y, int tile) {
                               Tile from = load(starts, {bid(0)}, {}),
                                    to = load(starts, {bid(0) + 1}, {}), acc = zeros({tile}, f32);
                               View c = columns.slice(0, from, to), v = values.slice(0, from, to);
                               for (Tile j : range(num_tiles(c, 0, tile)))
                                 acc += load(v, {j}, {tile}) * gather(x, load(c, {j}, {tile}));
                               store(y, {bid(0)}, sum(acc));
                             });
  return Call(kernel, {y.size()}, starts, columns, values, x, y, tile);
}

PROGRAM(spmv_rows, Tensor starts, Tensor columns, Tensor values, Tensor x, Tensor y, int64_t rows,
        int64_t tile) {
  static const Kernel kernel("spmv_rows", [](View starts, View columns, View values, View x, View y,
                                             int rows, int tile) {
    Tile from = column(load(starts, {bid(0)}, {rows})),
         to = column(load_at(starts, {bid(0) * rows + 1}, {rows})), acc = zeros({rows, tile}, f32);
    for (Tile j : range(0, max(to - from), tile)) {
      Tile at = from + j + arange(tile), live = at < to;
      acc += gather(values, at, {.mask = live}) *
             gather(x, gather(columns, at, {.mask = live}), {.mask = live});
    }
    store(y, {bid(0)}, sum(acc, 1));
  });
  return Call(kernel, {cdiv(y.size(), rows)}, starts, columns, values, x, y, rows, tile);
}

// bodies is (4, N), as x, y, z and mass. A block owns ti targets, and takes tj sources a trip.
// `spelled` writes out fma and .approx.
PROGRAM(nbody, Tensor bodies, Tensor out, int64_t ti, int64_t tj, bool spelled) {
  static const Kernel kernel("nbody", [](View bodies, View out, int ti, int tj, bool spelled) {
    const auto mad = [&](const Tile& a, const Tile& b, const Tile& c) {
      return spelled ? fma(a, b, c) : a * b + c;
    };
    Tiles mine, acc;
    for (int a = 0; a < 3; ++a)
      mine.push_back(load(bodies, {a, bid(0)}, {1, ti})), acc.push_back(zeros({tj, ti}, f32));
    for (Tile j : range(num_tiles(bodies, 1, tj))) {
      Tiles d;
      for (int a = 0; a < 3; ++a) d.push_back(transpose(load(bodies, {a, j}, {1, tj})) - mine[a]);
      Tile inverse = rsqrt(mad(d[0], d[0], mad(d[1], d[1], mad(d[2], d[2], 0.01f))),
                           spelled ? fast : MathOptions{});
      Tile pull = transpose(load(bodies, {3, j}, {1, tj})) * inverse * inverse * inverse;
      for (int a = 0; a < 3; ++a) acc[a] = mad(d[a], pull, acc[a]);
    }
    for (int a = 0; a < 3; ++a) store(out, {a, bid(0)}, sum(acc[a], 0, {.keepdims = true}));
  });
  return Call(kernel, {cdiv(bodies.shape(1), ti)}, bodies, out, ti, tj, spelled);
}

} // namespace gallery
