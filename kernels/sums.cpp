#include "checks.h"

namespace tilejit::kernels {

Call row_sum(const Tensor& x, const Tensor& out, int tile_k, Location at) {
  static const Kernel kernel("row_sum", [](View x, View out, int tile_k) {
    const Tile row = bid(0);
    Tile acc = zeros({1, tile_k}, accumulator_for(x.dtype(), out.dtype()));
    for (const Tile k : range(num_tiles(x, 1, tile_k)))
      acc = acc + astype(load(x, {row, k}, {1, tile_k}), acc.dtype());
    store(out, {row}, astype(sum(acc, 1), out.dtype()));
  });

  const Checks check("row_sum", at);
  check.rank("x", x, 2);
  check.shape("out", out, {x.shape(0)});
  // With few rows, a longer tile gives the compiler more to spread over the chip.
  const Shape tile =
      check.tile(tile_k ? Shape{tile_k} : Shape{},
                 {std::min<int64_t>(covering(x.shape(1)), x.shape(0) < 128 ? 65536 : 2048)});
  return {kernel, {x.shape(0), 1, 1, at}, x, out, tile[0]};
}

Call row_cumsum(const Tensor& x, const Tensor& out, Location at) {
  static const Kernel kernel("row_cumsum", [](View x, View out, int64_t width, bool is_whole) {
    const Tile row = bid(0);
    const auto piece = [&](const Tile& k) {
      return astype(load(x, {row, k}, {1, width}), accumulator_for(x.dtype(), out.dtype()));
    };
    if (is_whole) return store(out, {row, 0}, astype(cumsum(piece(0), 1), out.dtype()));
    Tile before = zeros({1, 1}, accumulator_for(x.dtype(), out.dtype()));
    for (const Tile k : range(num_tiles(x, 1, width))) {
      const Tile values = piece(k);
      store(out, {row, k}, astype(before + cumsum(values, 1), out.dtype()));
      before += sum(values, 1, {.keepdims = true});
    }
  });

  const Checks check("row_cumsum", at);
  check.rank("x", x, 2);
  check.shape("out", out, x.shape());
  const int64_t width = std::min<int64_t>(covering(x.shape(1)), 8192);
  return {kernel, {x.shape(0), 1, 1, at}, x, out, width, width >= x.shape(1)};
}

} // namespace tilejit::kernels
