#include "checks.h"

namespace tilejit::kernels {
namespace {

constexpr int64_t piece = 8192;

/// One element for each piece of `x`.
Temporary parts_for(const Tensor& x, const Tensor& out, Location at) {
  return {x.device(), {cdiv(x.size(), piece)}, accumulator_for(x.dtype(), out.dtype()), at};
}

Call sum_pieces(const Tensor& x, const Tensor& parts, Location at) {
  static const Kernel kernel("sum_pieces", [](View x, View parts) {
    store(parts, {bid(0)}, sum(load(x, {bid(0)}, {piece}), 0, {.dtype = parts.dtype()}));
  });
  return {kernel, {parts.size(), 1, 1, at}, x, parts};
}

} // namespace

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
  const Shape tile =
      check.tile(tile_k ? Shape{tile_k} : Shape{}, {std::min<int64_t>(covering(x.shape(1)), 2048)});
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

Call sum(const Tensor& x, const Tensor& out, Location at) {
  const Checks check("sum", at);
  check.that(out.size() == 1, "out must have one element");
  return row_sum(x.reshape({1, x.size()}, at), out.reshape({1}), 0, at);
}

Call cumsum(const Tensor& x, const Tensor& out, Location at) {
  // It reads `x` twice. One pass would add in the order that blocks finish, which varies.
  static const Kernel kernel("cumsum", [](View x, View totals, View out) {
    const Tile values = astype(load(x, {bid(0)}, {piece}), totals.dtype());
    store(out, {bid(0)}, astype(load(totals, {bid(0) - 1}, {}) + cumsum(values, 0), out.dtype()));
  });

  const Checks check("cumsum", at);
  check.that(out.size() == x.size(), "out must have as many elements as x");
  const Tensor flat = x.reshape({x.size()}, at);
  const Temporary parts = parts_for(x, out, at);
  const Tensor row = parts.reshape({1, parts.size()});
  return Call(kernel, {parts.size(), 1, 1, at}, flat, parts, out.reshape({x.size()}, at))
      .preceded_by(sum_pieces(flat, parts, at).followed_by(row_cumsum(row, row, at)));
}

} // namespace tilejit::kernels
