#include "matmul_tiles.h"
#include "matrices.h"

namespace tilejit::kernels {
namespace {

/// With several `parts`, each takes a stretch of K, and `out` has a matrix for each.
void multiply(View a, View b, View out, int64_t tm, int64_t tn, int64_t tk, int parts) {
  const Tile i = bid(0), j = bid(1), batch = bid(2) / parts, steps = num_tiles(a, -1, tk);
  const Tile share = cdiv(steps, parts), first = bid(2) % parts * share;
  Tile acc = zeros({tm, tn}, accumulator_for(a.dtype()));
  for (const Tile k : parts == 1 ? range(steps) : range(first, minimum(first + share, steps)))
    acc = mma(load_matrix(a, batch, i, k, tm, tk), load_matrix(b, batch, k, j, tk, tn), acc);
  store_matrix(out, bid(2), i, j, acc);
}

/// Adds in a fixed order, so that a split product gives the same bits on every run.
Call sum_parts(const Temporary& partial, const Tensor& out, int64_t parts, Location at) {
  static const Kernel kernel(
      "sum_parts", [](View partial, View out, int64_t tm, int64_t tn, int parts) {
        Tile sum = zeros({tm, tn}, partial.dtype());
        for (int part = 0; part < parts; ++part)
          sum += load_matrix(partial, bid(2) * parts + part, bid(0), bid(1), tm, tn);
        store_matrix(out, bid(2), bid(0), bid(1), sum);
      });
  const int64_t tn = std::min<int64_t>(covering(out.shape(-1)), 256), tm = 1024 / tn;
  const Grid grid(cdiv(out.shape(-2), tm), cdiv(out.shape(-1), tn), batches_of(out), at);
  return {kernel, grid, partial, out, tm, tn, parts};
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
  return {batches_of(a),          a.shape(-2), b.shape(-1), a.shape(-1), terms, a.dtype(),
          vector_bytes(out) == 16};
}

Grid grid_for(const Product& product, const Shape& tile, int64_t parts, Location at) {
  return {cdiv(product.m, tile[0]), cdiv(product.n, tile[1]), product.batch * parts, at};
}

} // namespace

Call matmul(const Tensor& a, const Tensor& b, const Tensor& out, Shape tile, Location at) {
  static const Kernel kernel("matmul", multiply);
  const Checks check("matmul", at);
  const Product product = checked_product(check, a, b, out, 1);
  if (tile.empty()) tile = best_tile(product, a.device(), most_parts);
  const int64_t parts = tile.size() == 4 ? tile.back() : 1;
  check.that(parts >= 1 && parts <= most_parts, "K splits into 1 to 32 parts");
  if (tile.size() == 4) tile.pop_back();
  check.tile(tile, Shape(3));

  const std::optional<Repacked> new_a = repack(a, -1, product.n, at),
                                new_b = repack(b, -2, product.m, at);
  using Matrix = std::variant<Tensor, Temporary>;
  const Matrix result = parts == 1 ? Matrix(out)
                                   : aligned_matrices({product.batch * parts, product.m, product.n},
                                                      accumulator_for(a.dtype()), true);
  Call call = std::visit(
      [&](const auto&... matrices) {
        return Call(kernel, grid_for(product, tile, parts, at), matrices..., tile[0], tile[1],
                    tile[2], parts);
      },
      new_a ? Matrix(new_a->operand) : a, new_b ? Matrix(new_b->operand) : b, result);
  if (new_a) call = call.preceded_by(new_a->copy);
  if (new_b) call = call.preceded_by(new_b->copy);
  return parts > 1 ? call.followed_by(sum_parts(std::get<Temporary>(result), out, parts, at))
                   : call;
}

Call dual_gemm(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& out, Shape tile,
               Location at) {
  static const Kernel kernel(
      "dual_gemm", [](View a, View b, View c, View out, int64_t tm, int64_t tn, int64_t tk) {
        const Tile i = bid(0), j = bid(1), batch = bid(2);
        Tile acc = zeros({tm, tn}, accumulator_for(a.dtype()));
        for (const Tile k : range(num_tiles(a, -1, tk))) {
          const Tile shared = load_matrix(a, batch, i, k, tm, tk);
          acc = mma(shared, load_matrix(b, batch, k, j, tk, tn), acc);
          acc = mma(shared, load_matrix(c, batch, k, j, tk, tn), acc);
        }
        store_matrix(out, batch, i, j, acc * acc);
      });
  const Checks check("dual_gemm", at);
  const Product product = checked_product(check, a, b, out, 2);
  check.shape("c", c, b.shape());
  check.dtype("c", c, a.dtype());
  check.apart(out, {&c});
  Shape best = best_tile(product, a.device(), 1);
  best.pop_back();
  tile = check.tile(tile, best);
  return {kernel, grid_for(product, tile, 1, at), a, b, c, out, tile[0], tile[1], tile[2]};
}

} // namespace tilejit::kernels
