// A histogram of 256 bins: by its own word, and three ways without.
#include "program.h"

namespace gallery {

PROGRAM(histogram_plain, Tensor x, Tensor out, int64_t tile, int64_t blocks) {
  static const Kernel kernel("histogram_plain", [](View x, View out, int tile) {
    Tile counts = zeros({256}, i32);
    for (Tile i : range(bid(0), num_tiles(x, 0, tile), num_blocks(0)))
      counts += histogram(load(x, {i}, {tile}, {.padding = -1}), 256);
    atomic_store_add(out, {0}, counts);
  });
  return Call(kernel, {blocks}, x, out, tile).preceded_by(zeroed(out, 256));
}

PROGRAM(histogram_atomic, Tensor x, Tensor out, int64_t tile, int64_t rows) {
  static const Kernel kernel("histogram_atomic", [](View x, View copies, int tile) {
    atomic_add(copies, {bid(0) % copies.shape(0), load(x, {bid(0)}, {tile}, {.padding = -1})}, 1,
               relaxed);
  });
  static const Kernel clear("clear", [](View x) { store(x, {bid(0), 0}, zeros({1, 256}, i32)); });
  static const Kernel finish("finish", [](View copies, View out, int rows) {
    store(out, {bid(0)}, sum(load(copies, {0, bid(0)}, {rows, 8}), 0));
  });
  const Temporary copies = scratch({rows, 256}, i32);
  return Call(kernel, {cdiv(x.size(), tile)}, x, copies, tile)
      .preceded_by(Call(clear, {rows}, copies))
      .followed_by(Call(finish, {32}, copies, out, rows));
}

PROGRAM(histogram_compare, Tensor x, Tensor out, int64_t tile, int64_t blocks) {
  static const Kernel kernel("histogram_compare", [](View x, View out, int tile) {
    Tile counts = zeros({256}, i32);
    for (Tile i : range(bid(0), num_tiles(x, 0, tile), num_blocks(0)))
      counts += sum(astype(column(load(x, {i}, {tile}, {.padding = -1})) == arange(256), i32), 0);
    atomic_add(out, {arange(256)}, counts, relaxed);
  });
  return Call(kernel, {blocks}, x, out, tile).preceded_by(zeroed(out, 256));
}

PROGRAM(histogram_mma, Tensor x, Tensor out, int64_t tile, int64_t blocks) {
  static const Kernel kernel("histogram_mma", [](View x, View out, int tile) {
    Tile counts = zeros({16, 16}, i32), digit = column(arange(16));
    for (Tile i : range(bid(0), num_tiles(x, 0, tile), num_blocks(0))) {
      Tile v = load(x, {i}, {tile}, {.padding = -1});
      counts = mma(astype((v >> 4) == digit, i8), transpose(astype((v & 15) == digit, i8)), counts);
    }
    atomic_add(out, {arange(256)}, reshape(counts, {256}), relaxed);
  });
  return Call(kernel, {blocks}, x, out, tile).preceded_by(zeroed(out, 256));
}

} // namespace gallery
