// Sorting and selecting.
#include "program.h"

namespace gallery {

PROGRAM(sort_rows, Tensor x, Tensor out, int64_t rows) {
  static const Kernel kernel("sort_rows", [](View x, View out, int rows, int width) {
    store(out, {bid(0), 0}, sort(load(x, {bid(0), 0}, {rows, width}, {.padding = INFINITY}), 1));
  });
  return Call(kernel, {cdiv(x.shape(0), rows)}, x, out, rows, x.shape(1));
}

// A block ranks `width` columns, and a second kernel ranks the blocks' winners.
PROGRAM(top_k, Tensor x, Tensor top_values, Tensor top_indices, int64_t width) {
  static const Kernel kernel(
      "top_k", [](View x, View from, View values, View indices, int width, int count, bool again) {
        Ranked best = topk(load(x, {bid(1), bid(0)}, {1, width}, {.padding = -INFINITY}), count, 1);
        store(values, {bid(1), bid(0)}, best.values);
        store(indices, {bid(1), bid(0)},
              again ? gather(from, {bid(1), best.indices}) : best.indices + bid(0) * width);
      });
  const int64_t rows = x.shape(0), parts = cdiv(x.shape(1), width),
                count = round_up(top_values.shape(1));
  if (parts == 1)
    return Call(kernel, {1, rows}, x, x, top_values, top_indices, width, count, false);
  const Temporary values = scratch({rows, parts * count}, x.dtype()),
                  indices = scratch({rows, parts * count}, i32);
  return Call(kernel, {parts, rows}, x, x, values, indices, width, count, false)
      .followed_by(Call(kernel, {1, rows}, values, indices, top_values, top_indices,
                        round_up(parts * count), count, true));
}

PROGRAM(top_p, Tensor logits, Tensor uniforms, Tensor out, int64_t percent) {
  return ready::sample(logits, uniforms, out, {.top_p = static_cast<float>(percent) / 100});
}

PROGRAM(greedy, Tensor x, Tensor out) {
  static const Kernel kernel("greedy", [](View x, View out, int width) {
    store(out, {bid(0)}, argmax(load(x, {bid(0), 0}, {1, width}, {.padding = -INFINITY}), 1));
  });
  return Call(kernel, {x.shape(0)}, x, out, round_up(x.shape(1)));
}

// k-means' assignment of each point to its nearest centre.
PROGRAM(kmeans, Tensor x, Tensor centres, Tensor norms, Tensor labels, int64_t tm, int64_t tn) {
  static const Kernel kernel(
      "kmeans", [](View x, View centres, View norms, View labels, int tm, int tn, int d) {
        Tile points = load(x, {bid(0), 0}, {tm, d}), best = full({tm}, INFINITY, f32),
             label = zeros({tm}, i32);
        for (Tile j : range(num_tiles(centres, 0, tn))) {
          Tile distance =
              load(norms, {j}, {tn}, {.padding = INFINITY}) -
              2 * mma(points, transpose(load(centres, {j, 0}, {tn, d})), zeros({tm, tn}, f32));
          Tile least = min(distance, 1);
          label = where(least < best, j * tn + argmin(distance, 1), label);
          best = minimum(best, least);
        }
        store(labels, {bid(0)}, label);
      });
  return Call(kernel, {cdiv(x.shape(0), tm)}, x, centres, norms, labels, tm, tn, x.shape(1));
}

// One reduction of (distance, index), with no rule for NaN or ties.
PROGRAM(kmeans_pairs, Tensor x, Tensor centres, Tensor norms, Tensor labels, int64_t tm,
        int64_t tn) {
  static const Kernel kernel("kmeans_pairs", [](View x, View centres, View norms, View labels,
                                                int tm, int tn, int d) {
    const auto nearer = [](const Tiles& a, const Tiles& b) -> Tiles {
      return {minimum(a[0], b[0]), where(b[0] < a[0], b[1], a[1])};
    };
    Tile points = load(x, {bid(0), 0}, {tm, d});
    Tiles best = {full({tm}, INFINITY, f32), zeros({tm}, i32)};
    for (Tile j : range(num_tiles(centres, 0, tn))) {
      Tile norm = load(norms, {j}, {tn}, {.padding = INFINITY});
      Tile distance = fma(
          mma(points, transpose(load(centres, {j, 0}, {tn, d})), zeros({tm, tn}, f32)), -2, norm);
      Tiles here = reduce({distance, broadcast_to(arange(tn), {tm, tn})}, 1, nearer),
            next = nearer(best, {here[0], here[1] + j * tn});
      best[0] = next[0], best[1] = next[1];
    }
    store(labels, {bid(0)}, best[1]);
  });
  return Call(kernel, {cdiv(x.shape(0), tm)}, x, centres, norms, labels, tm, tn, x.shape(1));
}

} // namespace gallery
