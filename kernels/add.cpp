#include "checks.h"

namespace tilejit::kernels {
namespace {

void add_tile(const View& a, const View& b, const View& out, const Indices& index,
              const Shape& shape) {
  const Tile first = load(a, index, shape);
  const auto [x, y] = widened_for(out, first, load(b, index, shape));
  store(out, index, astype(x + y, out.dtype()));
}

void check_alike(const Checks& check, const Tensor& a, const Tensor& b, const Tensor& out) {
  check.shape("b", b, a.shape());
  check.shape("out", out, a.shape());
}

} // namespace

Call add(const Tensor& a, const Tensor& b, const Tensor& out, Shape tile, Location at) {
  static const Kernel vectors("vector_add", [](View a, View b, View out, int64_t n) {
    add_tile(a, b, out, {bid(0)}, {n});
  });
  static const Kernel matrices("matrix_add", [](View a, View b, View out, int64_t tm, int64_t tn) {
    add_tile(a, b, out, {bid(0), bid(1)}, {tm, tn});
  });

  const Checks check("add", at);
  check.rank("a", a, 1, 2);
  check_alike(check, a, b, out);
  tile = check.tile(tile, a.rank() == 1 ? Shape{1024} : Shape{8, 256});
  if (a.rank() == 1) return {vectors, {cdiv(a.shape(0), tile[0]), 1, 1, at}, a, b, out, tile[0]};
  return {
      matrices, {cdiv(a.shape(0), tile[0]), cdiv(a.shape(1), tile[1]), 1, at}, a, b, out, tile[0],
      tile[1]};
}

Call add_4d(const Tensor& a, const Tensor& b, const Tensor& out, TiledAxes axes, Location at) {
  static const Kernel inner("add_4d_inner", [](View a, View b, View out, int64_t k, int64_t l) {
    add_tile(a, b, out, {bid(0), bid(1), 0, 0}, {1, 1, k, l});
  });
  static const Kernel outer("add_4d_outer", [](View a, View b, View out, int64_t m, int64_t n) {
    add_tile(a, b, out, {0, 0, bid(0), bid(1)}, {m, n, 1, 1});
  });

  const Checks check("add_4d", at);
  check.rank("a", a, 4);
  check_alike(check, a, b, out);
  const Shape& n = a.shape();
  const auto whole = [&](int axis) { return std::max<int64_t>(n[axis], 1); };
  if (axes == TiledAxes::inner) return {inner, {n[0], n[1], 1, at}, a, b, out, whole(2), whole(3)};
  return {outer, {n[2], n[3], 1, at}, a, b, out, whole(0), whole(1)};
}

Call add_by_lanes(const Tensor& a, const Tensor& b, const Tensor& out, Location at) {
  constexpr int lanes = 256;
  static const Kernel kernel("add_by_lanes", [](View a, View b, View out) {
    for (const Tile value : range(a.shape(1))) add_tile(a, b, out, {bid(0), value}, {lanes, 1});
  });

  const Checks check("add_by_lanes", at);
  check.rank("a", a, 2);
  check_alike(check, a, b, out);
  return {kernel, {cdiv(a.shape(0), lanes), 1, 1, at}, a, b, out};
}

} // namespace tilejit::kernels
