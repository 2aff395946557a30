#include "matrices.h"

namespace tilejit::kernels {
namespace {

void check_product(const Checks& check, const Tensor& a, const Tensor& b, const Tensor& out) {
  check.rank("a", a, 2, 3);
  check.rank("b", b, a.rank());
  Shape b_shape = a.shape(), out_shape = a.shape();
  b_shape.end()[-2] = a.shape(-1);
  b_shape.back() = out_shape.back() = b.shape(-1);
  check.shape("b", b, b_shape);
  check.shape("out", out, out_shape);
  check.dtype("b", b, a.dtype());
  check.apart(out, {&a, &b});
}

/// Any tile will do, since the compiler picks its own.
const Shape usual_tile = {64, 64, 64};

Grid grid_for(const Tensor& out, const Shape& tile, int64_t parts, Location at) {
  return {cdiv(out.shape(-2), tile[0]), cdiv(out.shape(-1), tile[1]), batches_of(out) * parts, at};
}

/// acc + x·y. Tensor cores have no sums as wide as a 64-bit output's.
Tile multiply_add(const Tile& x, const Tile& y, const Tile& acc) {
  if (acc.dtype() == accumulator_for(x.dtype())) return mma(x, y, acc);
  return mma(astype(x, acc.dtype()), astype(y, acc.dtype()), acc);
}

DType sum_type(DType operands, DType out) {
  return size_of(out) == 8 ? accumulator_for(operands, out) : accumulator_for(operands);
}

/// With several `parts`, each takes a stretch of K, and `out` has a matrix for each.
void multiply(View a, View b, View out, int64_t tm, int64_t tn, int64_t tk, int parts) {
  const Tile i = bid(0), j = bid(1), batch = bid(2) / parts, steps = num_tiles(a, -1, tk);
  const Tile share = cdiv(steps, parts), first = bid(2) % parts * share;
  Tile acc = zeros({tm, tn}, sum_type(a.dtype(), out.dtype()));
  for (const Tile k : parts == 1 ? range(steps) : range(first, minimum(first + share, steps)))
    acc =
        multiply_add(load_matrix(a, batch, i, k, tm, tk), load_matrix(b, batch, k, j, tk, tn), acc);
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

} // namespace

Call matmul(const Tensor& a, const Tensor& b, const Tensor& out, Shape tile, Location at) {
  static const Kernel kernel("matmul", multiply);
  const Checks check("matmul", at);
  check_product(check, a, b, out);
  const int64_t parts = tile.size() == 4 ? tile.back() : 1;
  check.that(parts >= 1 && parts <= 32, "K splits into 1 to 32 parts");
  if (tile.size() == 4) tile.pop_back();
  tile = check.tile(tile, usual_tile);

  const std::optional<Repacked> new_a = repack(a, -1, b.shape(-1), at),
                                new_b = repack(b, -2, a.shape(-2), at);
  std::optional<Temporary> partial;
  if (parts > 1)
    partial = aligned_matrices({batches_of(out) * parts, out.shape(-2), out.shape(-1)},
                               sum_type(a.dtype(), out.dtype()), true);
  Call call(kernel, grid_for(out, tile, parts, at), new_a ? new_a->operand : a,
            new_b ? new_b->operand : b, partial ? *partial : out, tile[0], tile[1], tile[2], parts);
  if (new_a) call = call.preceded_by(new_a->copy);
  if (new_b) call = call.preceded_by(new_b->copy);
  if (partial) call = call.followed_by(sum_parts(*partial, out, parts, at));
  return call.named({{"a", a}, {"b", b}, {"out", out}});
}

Call dual_gemm(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& out, Shape tile,
               Location at) {
  static const Kernel kernel(
      "dual_gemm", [](View a, View b, View c, View out, int64_t tm, int64_t tn, int64_t tk) {
        const Tile i = bid(0), j = bid(1), batch = bid(2);
        Tile acc = zeros({tm, tn}, sum_type(a.dtype(), out.dtype()));
        for (const Tile k : range(num_tiles(a, -1, tk))) {
          const Tile shared = load_matrix(a, batch, i, k, tm, tk);
          acc = multiply_add(shared, load_matrix(b, batch, k, j, tk, tn), acc);
          acc = multiply_add(shared, load_matrix(c, batch, k, j, tk, tn), acc);
        }
        store_matrix(out, batch, i, j, acc * acc);
      });

  const Checks check("dual_gemm", at);
  check_product(check, a, b, out);
  check.shape("c", c, b.shape());
  check.dtype("c", c, a.dtype());
  check.apart(out, {&c});
  tile = check.tile(tile, usual_tile);
  return {kernel, grid_for(out, tile, 1, at), a, b, c, out, tile[0], tile[1], tile[2]};
}

} // namespace tilejit::kernels
