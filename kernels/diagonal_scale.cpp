#include "checks.h"

namespace tilejit::kernels {
namespace {

Tile scaled(const View& out, const Tile& a, const Tile& scale) {
  const auto [x, y] = widened_for(out, a, scale);
  return astype(x * y, out.dtype());
}

} // namespace

Call diagonal_scale(const Tensor& a, const Tensor& d, const Tensor& out, Shape tile, int64_t rows,
                    Location at) {
  static const Kernel by_tiles("scale_tile", [](View a, View d, View out, int64_t tm, int64_t tn) {
    const Tile i = bid(0), j = bid(1);
    store(out, {i, j}, scaled(out, load(a, {i, j}, {tm, tn}), load(d, {j}, {tn})));
  });
  static const Kernel by_lines(
      "scale_line", [](View a, View d, View out, Scalar<int> tiles, int64_t tm, int64_t tn) {
        const Tile j = bid(1), scale = load(d, {j}, {tn});
        for (const Tile step : range(tiles)) {
          const Tile i = bid(0) * tiles + step;
          store(out, {i, j}, scaled(out, load(a, {i, j}, {tm, tn}), scale));
        }
      });

  const Checks check("diagonal_scale", at);
  check.rank("a", a, 2);
  check.shape("d", d, {a.shape(1)});
  check.shape("out", out, a.shape());
  check.that(rows >= 0, "rows cannot be negative");
  tile = check.tile(tile, {4, 256});
  const int64_t tiles = std::max<int64_t>(cdiv(rows, tile[0]), 1);
  const Grid grid(cdiv(a.shape(0), tiles * tile[0]), cdiv(a.shape(1), tile[1]), 1, at);
  if (rows == 0) return {by_tiles, grid, a, d, out, tile[0], tile[1]};
  return {by_lines, grid, a, d, out, tiles, tile[0], tile[1]};
}

} // namespace tilejit::kernels
