// Reductions and scans of one array, over the whole grid.
#include "program.h"

namespace gallery {

namespace {

const Kernel tile_sums("tile_sums", [](View x, View out, int tile) {
  store(out, {bid(0)}, sum(load(x, {bid(0)}, {tile})));
});

} // namespace

PROGRAM(sum_two_kernels, Tensor x, Tensor out, int64_t tile) {
  const int64_t blocks = cdiv(x.size(), tile);
  const Temporary parts = scratch({blocks}, f32);
  return Call(tile_sums, {blocks}, x, parts, tile)
      .followed_by(Call(tile_sums, {1}, parts, out, round_up(blocks)));
}

PROGRAM(sum_atomic, Tensor x, Tensor out, int64_t tile) {
  static const Kernel kernel("sum_atomic", [](View x, View out, int tile) {
    atomic_add(out, {0}, sum(load(x, {bid(0)}, {tile})), relaxed);
  });
  return Call(kernel, {cdiv(x.size(), tile)}, x, out, tile).preceded_by(zeroed(out, 1));
}

PROGRAM(argmax_two_kernels, Tensor x, Tensor out, int64_t tile) {
  static const Kernel first("argmax_tiles", [](View x, View tops, View places, int tile) {
    Tile v = load(x, {bid(0)}, {tile}, {.padding = -INFINITY});
    store(tops, {bid(0)}, max(v));
    store(places, {bid(0)}, bid(0) * tile + argmax(v));
  });
  static const Kernel second("argmax_finish", [](View tops, View places, View out, int tile) {
    store(out, {0}, load(places, {argmax(load(tops, {0}, {tile}, {.padding = -INFINITY}))}, {}));
  });
  const int64_t blocks = cdiv(x.size(), tile);
  const Temporary tops = scratch({blocks}, f32), places = scratch({blocks}, i32);
  return Call(first, {blocks}, x, tops, places, tile)
      .followed_by(Call(second, {1}, tops, places, out, round_up(blocks)));
}

PROGRAM(cumsum_three_kernels, Tensor x, Tensor out, int64_t tile) {
  static const Kernel offsets(
      "offsets", [](View x, int tile) { store(x, {0}, cumsum(load(x, {0}, {tile}), 0)); });
  static const Kernel finish("cumsum_tiles", [](View x, View before, View out, int tile) {
    store(out, {bid(0)}, cumsum(load(x, {bid(0)}, {tile}), 0) + load(before, {bid(0) - 1}, {}));
  });
  const int64_t blocks = cdiv(x.size(), tile);
  const Temporary parts = scratch({blocks}, f32);
  return Call(finish, {blocks}, x, parts, out, tile)
      .preceded_by(Call(tile_sums, {blocks}, x, parts, tile)
                       .followed_by(Call(offsets, {1}, parts, round_up(blocks))));
}

// Decoupled look-back. A word holds a state (1: the tile's sum, 2: the sum so far) above a float's
// bits.
PROGRAM(cumsum_look_back, Tensor x, Tensor out, int64_t tile) {
  static const Kernel kernel("cumsum_look_back", [](View x, View words, View out, int tile) {
    Tile i = astype(atomic_add(words, {num_blocks(0)}, 1, relaxed), i32), v = load(x, {i}, {tile}),
         total = sum(v), before = 0.f, j = i - 1;
    const auto publish = [&](int state, const Tile& value) {
      atomic_xchg(words, {i}, astype(bitcast(value, u32), i64) | (int64_t(state) << 32), relaxed);
    };
    publish(1, total);
    while_loop([&] { return j >= 0; },
               [&] {
                 Tile word = atomic_add(words, {j}, 0, relaxed), state = word >> 32;
                 before += where(state > 0, bitcast(astype(word, u32), f32), 0);
                 j = where(state == 2, -1, where(state == 1, j - 1, j));
               });
    publish(2, before + total);
    store(out, {i}, cumsum(v, 0) + before);
  });
  const int64_t blocks = cdiv(x.size(), tile);
  const Temporary words = scratch({blocks + 1}, i64);
  return Call(kernel, {blocks}, x, words, out, tile).preceded_by(zeroed(words, blocks + 1));
}

} // namespace gallery
