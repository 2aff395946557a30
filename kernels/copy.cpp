#include "checks.h"

namespace tilejit::kernels {

Call copy(const Tensor& x, const Tensor& out, Shape tile, Location at) {
  static const Kernel kernel("copy", [](View x, View out, int64_t tm, int64_t tn) {
    store(out, {bid(0), bid(1)}, load(x, {bid(0), bid(1)}, {tm, tn}));
  });

  const Checks check("copy", at);
  check.rank("x", x, 2);
  check.shape("out", out, x.shape());
  check.dtype("out", out, x.dtype());
  tile = check.tile(tile, {64, 64});
  return {kernel, {cdiv(x.shape(0), tile[0]), cdiv(x.shape(1), tile[1]), 1, at}, x, out, tile[0],
          tile[1]};
}

Call transpose(const Tensor& x, const Tensor& out, Shape tile, Location at) {
  static const Kernel kernel("transpose", [](View x, View out, int64_t tm, int64_t tn) {
    store(out, {bid(1), bid(0)}, tilejit::transpose(load(x, {bid(0), bid(1)}, {tm, tn})));
  });

  const Checks check("transpose", at);
  check.rank("x", x, 2);
  check.shape("out", out, {x.shape(1), x.shape(0)});
  check.dtype("out", out, x.dtype());
  check.apart(out, {&x});
  tile = check.tile(tile, {64, 128});
  return {kernel, {cdiv(x.shape(0), tile[0]), cdiv(x.shape(1), tile[1]), 1, at}, x, out, tile[0],
          tile[1]};
}

} // namespace tilejit::kernels
