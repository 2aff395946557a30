#include "checks.h"
#include "matmul_tiles.h"

namespace tilejit::kernels {
namespace {

/// A tile of a matrix, or of this block's matrix in a batch.
Tile load_matrix(const View& x, const Tile& i, const Tile& j, int64_t rows, int64_t columns) {
  if (x.rank() == 2) return load(x, {i, j}, {rows, columns});
  return reshape(load(x, {bid(2), i, j}, {1, rows, columns}), {rows, columns});
}

void store_matrix(const View& out, const Tile& i, const Tile& j, const Tile& tile) {
  if (out.rank() == 2) return store(out, {i, j}, astype(tile, out.dtype()));
  store(out, {bid(2), i, j}, expand_dims(astype(tile, out.dtype()), 0));
}

Product checked_product(const Checks& check, const Tensor& a, const Tensor& b, const Tensor& out,
                        int terms) {
  check.rank("a", a, 2, 3);
  check.rank("b", b, a.rank());
  Shape b_shape = a.shape(), out_shape = a.shape();
  b_shape.end()[-2] = a.shape(-1);
  b_shape.back() = out_shape.back() = b.shape(-1);
  check.shape("b", b, b_shape);
  check.shape("out", out, out_shape);
  check.dtype("b", b, a.dtype());
  check.apart(out, {&a, &b});
  return {a.rank() == 3 ? a.shape(0) : 1, a.shape(-2), b.shape(-1), a.shape(-1), terms, a.dtype()};
}

Grid grid_for(const Product& product, const Shape& tile, Location at) {
  return {cdiv(product.m, tile[0]), cdiv(product.n, tile[1]), product.batch, at};
}

} // namespace

Call matmul(const Tensor& a, const Tensor& b, const Tensor& out, Shape tile, Location at) {
  static const Kernel kernel(
      "matmul", [](View a, View b, View out, int64_t tm, int64_t tn, int64_t tk) {
        const Tile i = bid(0), j = bid(1);
        Tile acc = zeros({tm, tn}, accumulator_for(a.dtype()));
        for (const Tile k : range(num_tiles(a, -1, tk)))
          acc = mma(load_matrix(a, i, k, tm, tk), load_matrix(b, k, j, tk, tn), acc);
        store_matrix(out, i, j, acc);
      });

  const Checks check("matmul", at);
  const Product product = checked_product(check, a, b, out, 1);
  tile = check.tile(tile, best_tile(product, a.device()));
  return {kernel, grid_for(product, tile, at), a, b, out, tile[0], tile[1], tile[2]};
}

Call dual_gemm(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& out, Shape tile,
               Location at) {
  static const Kernel kernel(
      "dual_gemm", [](View a, View b, View c, View out, int64_t tm, int64_t tn, int64_t tk) {
        const Tile i = bid(0), j = bid(1);
        Tile acc = zeros({tm, tn}, accumulator_for(a.dtype()));
        for (const Tile k : range(num_tiles(a, -1, tk))) {
          const Tile shared = load_matrix(a, i, k, tm, tk);
          acc = mma(shared, load_matrix(b, k, j, tk, tn), acc);
          acc = mma(shared, load_matrix(c, k, j, tk, tn), acc);
        }
        store_matrix(out, i, j, acc * acc);
      });

  const Checks check("dual_gemm", at);
  const Product product = checked_product(check, a, b, out, 2);
  check.shape("c", c, b.shape());
  check.dtype("c", c, a.dtype());
  check.apart(out, {&c});
  tile = check.tile(tile, best_tile(product, a.device()));
  return {kernel, grid_for(product, tile, at), a, b, c, out, tile[0], tile[1], tile[2]};
}

} // namespace tilejit::kernels
