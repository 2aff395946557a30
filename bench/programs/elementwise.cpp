// Programs in which each element is worked on by itself.
#include "program.h"

namespace gallery {

PROGRAM(plain_gelu, Tensor x, Tensor out, int64_t tile) {
  static const Kernel kernel("gelu", [](View x, View out, int tile) {
    Tile v = astype(load(x, {bid(0)}, {tile}), f32);
    store(out, {bid(0)},
          astype(0.5 * v * (1 + tanh(0.7978845608 * (v + 0.044715 * v * v * v))), out.dtype()));
  });
  return Call(kernel, {cdiv(x.shape(0), tile)}, x, out, tile);
}

// In place.
PROGRAM(adamw, Tensor p, Tensor g, Tensor m, Tensor v, int64_t tile) {
  static const Kernel kernel("adamw", [](View p, View g, View m, View v, Scalar<float> lr,
                                         Scalar<float> b1, Scalar<float> b2, Scalar<float> c1,
                                         Scalar<float> c2, int tile) {
    Tile i = bid(0), grad = astype(load(g, {i}, {tile}), f32);
    Tile mean = b1 * load(m, {i}, {tile}) + (1 - b1) * grad,
         square = b2 * load(v, {i}, {tile}) + (1 - b2) * grad * grad;
    Tile next =
        load(p, {i}, {tile}) * (1 - lr * 0.01) - lr * (mean / c1) / (sqrt(square / c2) + 1e-8);
    store(p, {i}, astype(next, p.dtype()));
    store(m, {i}, astype(mean, m.dtype()));
    store(v, {i}, astype(square, v.dtype()));
  });
  return Call(kernel, {cdiv(p.size(), tile)}, p, g, m, v, 0.1, 0.9, 0.999, 1 - std::pow(0.9, 10),
              1 - std::pow(0.999, 10), tile);
}

// qkv is (token, query + key + value heads, d), angles (position, cos and sin), and the caches
// (page, 16, kv head, d).
PROGRAM(rope, Tensor qkv, Tensor positions, Tensor slots, Tensor angles, Tensor q, Tensor kc,
        Tensor vc) {
  static const Kernel kernel("rope", [](View qkv, View positions, View slots, View angles, View q,
                                        View kc, View vc, int heads, int kv, int d) {
    Tile i = bid(0), at = load(positions, {i}, {}), slot = load(slots, {i}, {});
    Tile c = load(angles, {at, 0}, {1, d / 2}), s = load(angles, {at, 1}, {1, d / 2});
    const auto rotated = [&](int first, int count) {
      Tile a = wide(load_at(qkv, {i, first, 0}, {1, count, d / 2})),
           b = wide(load_at(qkv, {i, first, d / 2}, {1, count, d / 2}));
      return astype(cat(a * c - b * s, b * c + a * s, 2), qkv.dtype());
    };
    store(q, {i, 0, 0}, rotated(0, heads));
    store(kc, {slot / 16, slot % 16, 0, 0}, expand_dims(rotated(heads, kv), 0));
    store(vc, {slot / 16, slot % 16, 0, 0},
          expand_dims(load_at(qkv, {i, heads + kv, 0}, {1, kv, d}), 0));
  });
  return Call(kernel, {qkv.shape(0)}, qkv, positions, slots, angles, q, kc, vc, q.shape(1),
              kc.shape(2), qkv.shape(2));
}

} // namespace gallery
