// Each block loads one whole row as a tile. The compiler packs short rows and splits long ones.
#include "checks.h"

namespace tilejit::kernels {
namespace {

/// In f32, or in f64 if `out` holds that.
Tile load_row(const View& x, const View& out, int64_t width, double padding = 0) {
  return astype(load(x, {bid(0), 0}, {1, width}, {.padding = padding}),
                accumulator_for(f32, out.dtype()));
}

Tile load_like(const Tile& row, const View& vector) {
  return astype(load(vector, {0}, {row.shape(1)}), row.dtype());
}

void store_row(const View& out, const Tile& row) {
  store(out, {bid(0), 0}, astype(row, out.dtype()));
}

Tile row_mean(const Tile& row) { return sum(row, 1, {.keepdims = true}) / row.shape(1); }

int64_t checked_width(const Checks& check, const Tensor& x, const Tensor& out) {
  const int64_t width = check.row_width("x", x);
  check.shape("out", out, x.shape());
  check.that(x.dtype() == f16 || x.dtype() == bf16 || x.dtype() == f32,
             "x must hold f16, bf16 or f32");
  return width;
}

} // namespace

Call softmax(const Tensor& x, const Tensor& out, Location at) {
  static const Kernel kernel("softmax", [](View x, View out, int64_t width) {
    const Tile row = load_row(x, out, width, -std::numeric_limits<double>::infinity());
    const bool is_f32 = row.dtype() == f32;
    const Tile powers =
        exp(row - max(row, 1, {.keepdims = true}), {.approx = is_f32, .flush_to_zero = is_f32});
    store_row(out, powers * (1 / sum(powers, 1, {.keepdims = true})));
  });

  const int64_t width = coarse(checked_width({"softmax", at}, x, out));
  return {kernel, {x.shape(0), 1, 1, at}, x, out, width};
}

Call layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& out,
                float epsilon, Location at) {
  static const Kernel kernel("layer_norm", [](View x, View weight, View bias, View out,
                                              Scalar<float> epsilon, int64_t width) {
    const Tile row = load_row(x, out, width);
    const Tile centred = row - row_mean(row);
    const Tile normal = centred * rsqrt(row_mean(centred * centred) + epsilon);
    store_row(out, fma(normal, load_like(row, weight), load_like(row, bias)));
  });

  const Checks check("layer_norm", at);
  const int64_t width = checked_width(check, x, out);
  check.shape("weight", weight, {x.shape(1)});
  check.shape("bias", bias, {x.shape(1)});
  return {kernel, {x.shape(0), 1, 1, at}, x, weight, bias, out, epsilon, width};
}

Call rms_norm(const Tensor& x, const Tensor& weight, const Tensor& out, float epsilon,
              Location at) {
  static const Kernel kernel(
      "rms_norm", [](View x, View weight, View out, Scalar<float> epsilon, int64_t width) {
        const Tile row = load_row(x, out, width);
        store_row(out, row * rsqrt(row_mean(row * row) + epsilon) * load_like(row, weight));
      });

  const Checks check("rms_norm", at);
  const int64_t width = checked_width(check, x, out);
  check.shape("weight", weight, {x.shape(1)});
  return {kernel, {x.shape(0), 1, 1, at}, x, weight, out, epsilon, width};
}

Call add_rms_norm(const Tensor& x, const Tensor& residual, const Tensor& weight, const Tensor& out,
                  float epsilon, Location at) {
  static const Kernel kernel("add_rms_norm", [](View x, View residual, View weight, View out,
                                                Scalar<float> epsilon, int64_t width) {
    const Tile row = load_row(x, out, width) + load_row(residual, out, width);
    store_row(residual, row);
    store_row(out, row * rsqrt(row_mean(row * row) + epsilon) * load_like(row, weight));
  });

  const Checks check("add_rms_norm", at);
  const int64_t width = checked_width(check, x, out);
  check.shape("residual", residual, x.shape());
  check.floats("residual", residual);
  check.shape("weight", weight, {x.shape(1)});
  check.apart(out, {&residual});
  return {kernel, {x.shape(0), 1, 1, at}, x, residual, weight, out, epsilon, width};
}

} // namespace tilejit::kernels
