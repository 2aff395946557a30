// Dense matrix products, with any strides.
#include "program.h"

namespace gallery {

PROGRAM(plain_matmul, Tensor a, Tensor b, Tensor c, int64_t tm, int64_t tn, int64_t tk) {
  static const Kernel kernel("matmul", [](View a, View b, View c, int tm, int tn, int tk) {
    Tile acc = zeros({tm, tn}, a.dtype() == f64 ? f64 : f32);
    for (Tile k : range(num_tiles(a, 1, tk)))
      acc = mma(load(a, {bid(0), k}, {tm, tk}), load(b, {k, bid(1)}, {tk, tn}), acc);
    store(c, {bid(0), bid(1)}, astype(acc, c.dtype()));
  });
  return Call(kernel, {cdiv(c.shape(0), tm), cdiv(c.shape(1), tn)}, a, b, c, tm, tn, tk);
}

// c += a·b in f32, as gradient accumulation wants it, with K split among blocks.
PROGRAM(gemm_atomic, Tensor a, Tensor b, Tensor c, int64_t tm, int64_t tn, int64_t tk,
        int64_t splits) {
  static const Kernel kernel("gemm_atomic", [](View a, View b, View c, int tm, int tn, int tk) {
    Tile acc = zeros({tm, tn}, f32);
    for (Tile k : range(bid(2), num_tiles(a, 1, tk), num_blocks(2)))
      acc = mma(load(a, {bid(0), k}, {tm, tk}), load(b, {k, bid(1)}, {tk, tn}), acc);
    atomic_add(c, {bid(0) * tm + column(arange(tm)), bid(1) * tn + arange(tn)}, acc, relaxed);
  });
  return Call(kernel, {cdiv(c.shape(0), tm), cdiv(c.shape(1), tn), splits}, a, b, c, tm, tn, tk);
}

// f32 tensors on the tensor cores.
PROGRAM(gemm_tf32, Tensor a, Tensor b, Tensor c, int64_t tm, int64_t tn, int64_t tk) {
  static const Kernel kernel("gemm_tf32", [](View a, View b, View c, int tm, int tn, int tk) {
    Tile acc = zeros({tm, tn}, f32);
    for (Tile k : range(num_tiles(a, 1, tk)))
      acc = mma(astype(load(a, {bid(0), k}, {tm, tk}), tf32),
                astype(load(b, {k, bid(1)}, {tk, tn}), tf32), acc);
    store(c, {bid(0), bid(1)}, acc);
  });
  return Call(kernel, {cdiv(c.shape(0), tm), cdiv(c.shape(1), tn)}, a, b, c, tm, tn, tk);
}

// The same memory, declared to hold tf32, so that no astype stands between the load and the mma.
PROGRAM(gemm_tf32_wrapped, Tensor a, Tensor b, Tensor c, int64_t tm, int64_t tn, int64_t tk) {
  const auto as_tf32 = [](const Tensor& x) {
    return Tensor::wrap(x.device(), x.data(), x.shape(), x.strides(), tf32);
  };
  return make_plain_matmul(as_tf32(a), as_tf32(b), c, tm, tn, tk);
}

PROGRAM(small_products, Tensor a, Tensor b, Tensor c, int64_t tb, int64_t size) {
  static const Kernel kernel("small_products", [](View a, View b, View c, int tb, int size) {
    Tile acc = zeros({tb, size, size}, a.dtype() == f64 ? f64 : f32);
    store(c, {bid(0), 0, 0},
          astype(mma(load(a, {bid(0), 0, 0}, {tb, size, size}),
                     load(b, {bid(0), 0, 0}, {tb, size, size}), acc),
                 c.dtype()));
  });
  return Call(kernel, {cdiv(a.shape(0), tb)}, a, b, c, tb, size);
}

enum class Epilogue { bias, relu, gelu, residual, row_max, all };

// The plain matmul with work of its own after the loop. `maxima` has a column for each tile.
PROGRAM(fused_matmul, Tensor a, Tensor b, Tensor bias, Tensor residual, Tensor maxima, Tensor c,
        Epilogue epilogue) {
  static const Kernel kernel("fused_matmul", [](View a, View b, View bias, View residual,
                                                View maxima, View c, Epilogue epilogue) {
    const auto has = [&](Epilogue part) { return epilogue == part || epilogue == Epilogue::all; };
    const Tile i = bid(0), j = bid(1);
    Tile acc = zeros({128, 256}, f32);
    for (const Tile k : range(num_tiles(a, 1, 64)))
      acc = mma(load(a, {i, k}, {128, 64}), load(b, {k, j}, {64, 256}), acc);
    if (has(Epilogue::bias)) acc += load(bias, {j}, {256});
    if (has(Epilogue::relu)) acc = maximum(acc, 0);
    if (epilogue == Epilogue::gelu) {
      const Tile half = acc * 0.5, inner = acc * fma(acc * acc, 0.0356774081, 0.7978845608);
      acc = fma(half, tanh(inner, {.approx = true}), half);
    }
    if (has(Epilogue::residual)) acc += load(residual, {i, j}, {128, 256});
    if (has(Epilogue::row_max)) store(maxima, {i, j}, max(acc, 1, {.keepdims = true}));
    store(c, {i, j}, astype(acc, c.dtype()));
  });
  return Call(kernel, {cdiv(c.shape(0), 128), cdiv(c.shape(1), 256)}, a, b, bias, residual, maxima,
              c, epilogue);
}

} // namespace gallery
