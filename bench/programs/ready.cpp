// The library's ready kernels.
#include "program.h"

namespace gallery {

PROGRAM(add, Tensor a, Tensor b, Tensor out, Shape tile) { return ready::add(a, b, out, tile); }
PROGRAM(add_4d, Tensor a, Tensor b, Tensor out, ready::TiledAxes axes) {
  return ready::add_4d(a, b, out, axes);
}
PROGRAM(copy, Tensor x, Tensor out, Shape tile) { return ready::copy(x, out, tile); }
PROGRAM(transpose, Tensor x, Tensor out, Shape tile) { return ready::transpose(x, out, tile); }
PROGRAM(diagonal_scale, Tensor a, Tensor d, Tensor out, int64_t rows, Shape tile) {
  return ready::diagonal_scale(a, d, out, tile, rows);
}
PROGRAM(row_sum, Tensor x, Tensor out) { return ready::row_sum(x, out); }
PROGRAM(row_cumsum, Tensor x, Tensor out) { return ready::row_cumsum(x, out); }
PROGRAM(softmax, Tensor x, Tensor out) { return ready::softmax(x, out); }
PROGRAM(layer_norm, Tensor x, Tensor weight, Tensor bias, Tensor out) {
  return ready::layer_norm(x, weight, bias, out);
}
PROGRAM(rms_norm, Tensor x, Tensor weight, Tensor out) { return ready::rms_norm(x, weight, out); }
PROGRAM(matmul, Tensor a, Tensor b, Tensor out, Shape tile) {
  return ready::matmul(a, b, out, tile);
}
PROGRAM(dual_gemm, Tensor a, Tensor b, Tensor c, Tensor out, Shape tile) {
  return ready::dual_gemm(a, b, c, out, tile);
}
PROGRAM(attention, Tensor q, Tensor k, Tensor v, Tensor out, bool causal) {
  return ready::attention(q, k, v, out, causal);
}

// w is (n, k).
PROGRAM(ready_linear, Tensor x, Tensor w, Tensor out) {
  return ready::matmul(x, w.permute({1, 0}), out);
}
PROGRAM(norm_then_linear, Tensor x, Tensor w, Tensor out, Tensor gain, Tensor normed) {
  return make_ready_linear(normed, w, out).preceded_by(ready::rms_norm(x, gain, normed));
}

} // namespace gallery
