// The steps between a transformer's products, in which each token's row stands alone.
#include "checks.h"

namespace tilejit::kernels {
namespace {

/// For kernels whose blocks may take any stretch of a row.
int64_t stretch_of(const Tensor& x) { return std::min<int64_t>(covering(x.shape(1)), 1024); }

} // namespace

Call swiglu(const Tensor& gate, const Tensor& up, const Tensor& out, Location at) {
  static const Kernel kernel("swiglu", [](View gate, View up, View out, int64_t width) {
    const auto read = [&](const View& x) {
      return astype(load(x, {bid(1), bid(0)}, {width}), accumulator_for(x.dtype(), out.dtype()));
    };
    store(out, {bid(1), bid(0)}, astype(silu(read(gate)) * read(up), out.dtype()));
  });

  const Checks check("swiglu", at);
  check.rank("gate", gate, 2);
  check.floats("gate", gate);
  check.shape("up", up, gate.shape());
  check.dtype("up", up, gate.dtype());
  check.shape("out", out, gate.shape());
  const int64_t width = stretch_of(out);
  // The approximations err by less than a 16-bit result's last bit.
  return Call(kernel.with({.fast_math = size_of(out.dtype()) <= 2}),
              {cdiv(out.shape(1), width), out.shape(0), 1, at}, gate, up, out, width);
}

Call embedding(const Tensor& table, const Tensor& ids, const Tensor& out, Location at) {
  static const Kernel kernel("embedding", [](View table, View ids, View out, int64_t width) {
    const Tile row = load(table, {load(ids, {bid(1)}, {}), bid(0)}, {width});
    store(out, {bid(1), bid(0)}, astype(row, out.dtype()));
  });

  const Checks check("embedding", at);
  check.rank("table", table, 2);
  check.indices("ids", ids, {ids.size()});
  check.shape("out", out, {ids.size(), table.shape(1)});
  check.apart(out, {&table});
  const int64_t width = stretch_of(out);
  return Call(kernel, {cdiv(out.shape(1), width), out.shape(0), 1, at}, table, ids, out, width);
}

Call quantize(const Tensor& x, const Tensor& out, const Tensor& scales, int64_t group,
              Location at) {
  static const Kernel kernel("quantize", [](View x, View out, View scales, int rows, int group) {
    const double largest = out.dtype() == i8 ? 127 : out.dtype() == f8e4m3 ? 448 : 57344;
    const Tile values = astype(load(x, {bid(1), bid(0)}, {rows, group}), f32);
    const Tile scale = maximum(max(abs(values), 1, {.keepdims = true}), 1e-20) / largest;
    store(scales, {bid(1), bid(0)}, scale);
    store(out, {bid(1), bid(0)},
          astype(values * (1 / scale), out.dtype(), {.rounding = Rounding::nearest}));
  });

  const Checks check("quantize", at);
  check.rank("x", x, 2);
  check.floats("x", x);
  check.shape("out", out, x.shape());
  check.bytes("out", out);
  check.that(group >= 0 && group <= 1 << 18, "a group must have 0 to 262144 elements");
  const int64_t groups = group ? cdiv(x.shape(1), group) : 1;
  if (!group) group = check.row_width("x", x);
  check.shape("scales", scales, {x.shape(0), groups});
  check.dtype("scales", scales, f32);
  const int64_t rows = cdiv(2048, covering(group));
  return Call(kernel, {groups, cdiv(x.shape(0), rows), 1, at}, x, out, scales, rows, group);
}

} // namespace tilejit::kernels
