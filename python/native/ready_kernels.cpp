// The functions of <tilejit/kernels.h>. tilejit/kernels.pyi describes them.
#include "define.h"

namespace tilejit::python {
namespace {

ready::TiledAxes axes_named(const std::string& name) {
  if (name != "inner" && name != "outer") throw Error(R"(add_4d: axes must be "inner" or "outer")");
  return name == "inner" ? ready::TiledAxes::inner : ready::TiledAxes::outer;
}

} // namespace

void define_ready_kernels(nb::module_ m) {
  const nb::arg a("a"), b("b"), x("x"), weight("weight"), out("out"), logits("logits"),
      grad_out("grad_out"), grad_x("grad_x"), grad_weight("grad_weight");
  const auto tile = "tile"_a = Shape();
  const auto epsilon = "epsilon"_a = 1e-5;
  // clang-format off
  define(m, "add", +[](T a, T b, T out, Tile tile) { return ready::add(a, b, out, tile, nowhere); },
         a, b, out, tile);
  define(m, "add_4d", +[](T a, T b, T out, const std::string& axes) {
    return ready::add_4d(a, b, out, axes_named(axes), nowhere);
  }, a, b, out, "axes"_a = "inner");
  define(m, "add_by_lanes", +[](T a, T b, T out) { return ready::add_by_lanes(a, b, out, nowhere); },
         a, b, out);
  define(m, "copy", +[](T x, T out, Tile tile) { return ready::copy(x, out, tile, nowhere); },
         x, out, tile);
  define(m, "transpose", +[](T x, T out, Tile tile) {
    return ready::transpose(x, out, tile, nowhere);
  }, x, out, tile);
  define(m, "diagonal_scale", +[](T a, T d, T out, Tile tile, int64_t rows) {
    return ready::diagonal_scale(a, d, out, tile, rows, nowhere);
  }, a, "d"_a, out, tile, "rows"_a = 0);

  define(m, "row_sum", +[](T x, T out, int tile_k) {
    return ready::row_sum(x, out, tile_k, nowhere);
  }, x, out, "tile_k"_a = 0);
  define(m, "row_cumsum", +[](T x, T out) { return ready::row_cumsum(x, out, nowhere); }, x, out);
  define(m, "sum", +[](T x, T out) { return ready::sum(x, out, nowhere); }, x, out);
  define(m, "argmax", +[](T x, T out) { return ready::argmax(x, out, nowhere); }, x, out);
  define(m, "cumsum", +[](T x, T out) { return ready::cumsum(x, out, nowhere); }, x, out);
  define(m, "row_sort", +[](T x, T values, T indices, bool descending) {
    return ready::row_sort(x, values, indices, descending, nowhere);
  }, x, "values"_a, "indices"_a, "descending"_a = false);
  define(m, "row_topk", +[](T x, T values, T indices) {
    return ready::row_topk(x, values, indices, nowhere);
  }, x, "values"_a, "indices"_a);
  define(m, "sample", +[](T logits, T uniforms, T out, float temperature, int64_t k, float p) {
    return ready::sample(logits, uniforms, out, {temperature, k, p}, nowhere);
  }, logits, "uniforms"_a, out, "temperature"_a = 1.0, "top_k"_a = 0, "top_p"_a = 1.0);

  define(m, "softmax", +[](T x, T out) { return ready::softmax(x, out, nowhere); }, x, out);
  define(m, "layer_norm", +[](T x, T weight, T bias, T out, float epsilon) {
    return ready::layer_norm(x, weight, bias, out, epsilon, nowhere);
  }, x, weight, "bias"_a, out, epsilon);
  define(m, "rms_norm", +[](T x, T weight, T out, float epsilon) {
    return ready::rms_norm(x, weight, out, epsilon, nowhere);
  }, x, weight, out, epsilon);
  define(m, "layer_norm_backward", +[](T x, T weight, T dy, T dx, T dw, T db, float epsilon) {
    return ready::layer_norm_backward(x, weight, dy, dx, dw, db, epsilon, nowhere);
  }, x, weight, grad_out, grad_x, grad_weight, "grad_bias"_a, epsilon);
  define(m, "rms_norm_backward", +[](T x, T weight, T dy, T dx, T dw, float epsilon) {
    return ready::rms_norm_backward(x, weight, dy, dx, dw, epsilon, nowhere);
  }, x, weight, grad_out, grad_x, grad_weight, epsilon);
  define(m, "cross_entropy", +[](T logits, T targets, T losses, Maybe dy, Maybe dx) {
    if (!dy != !dx) throw Error("cross_entropy: give both grad_losses and grad_logits, or neither");
    return dy ? ready::cross_entropy(logits, targets, losses, *dy, *dx, nowhere)
              : ready::cross_entropy(logits, targets, losses, nowhere);
  }, logits, "targets"_a, "losses"_a, "grad_losses"_a = nb::none(), "grad_logits"_a = nb::none());
  const ready::AdamWOptions adam;
  define(m, "adamw", +[](List parameters, List gradients, List means, List squares, int64_t step,
                         double rate, double beta1, double beta2, double epsilon, double decay) {
    return ready::adamw(parameters, gradients, means, squares, step,
                        {rate, beta1, beta2, epsilon, decay}, nowhere);
  }, "parameters"_a, "gradients"_a, "means"_a, "squares"_a, "step"_a,
     "learning_rate"_a = adam.learning_rate, "beta1"_a = adam.beta1, "beta2"_a = adam.beta2,
     "epsilon"_a = adam.epsilon, "weight_decay"_a = adam.weight_decay);

  define(m, "matmul", +[](T a, T b, T out, Tile tile) {
    return ready::matmul(a, b, out, tile, nowhere);
  }, a, b, out, tile);
  define(m, "dual_gemm", +[](T a, T b, T c, T out, Tile tile) {
    return ready::dual_gemm(a, b, c, out, tile, nowhere);
  }, a, b, "c"_a, out, tile);
  // clang-format on
}

} // namespace tilejit::python
