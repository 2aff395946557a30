// Gradients that memory limits.
#include "program.h"

namespace gallery {

// Each block takes tr rows a trip.
PROGRAM(layer_norm_backward, Tensor x, Tensor dy, Tensor w, Tensor mean, Tensor rstd, Tensor dx,
        Tensor dw, Tensor db, int64_t blocks, int64_t tr, int64_t width) {
  static const Kernel kernel(
      "layer_norm_backward",
      [](View x, View dy, View w, View mean, View rstd, View dx, View parts, int tr, int width) {
        Tile weight = astype(load(w, {0}, {width}), f32), dw = zeros({1, width}, f32),
             db = zeros({1, width}, f32), count = astype(x.shape(1), f32);
        for (Tile i : range(bid(0), num_tiles(x, 0, tr), num_blocks(0))) {
          Tile r = load(rstd, {i, 0}, {tr, 1}), g = astype(load(dy, {i, 0}, {tr, width}), f32);
          Tile normal = (load(x, {i, 0}, {tr, width}) - load(mean, {i, 0}, {tr, 1})) * r,
               wg = weight * g;
          Tile c1 = sum(normal * wg, 1, {.keepdims = true}) / count,
               c2 = sum(wg, 1, {.keepdims = true}) / count;
          store(dx, {i, 0}, astype((wg - (normal * c1 + c2)) * r, dx.dtype()));
          dw += sum(g * normal, 0, {.keepdims = true});
          db += sum(g, 0, {.keepdims = true});
        }
        put(parts, 0, bid(0), dw);
        put(parts, 1, bid(0), db);
      });
  static const Kernel finish("finish", [](View parts, View dw, View db) {
    Tile a = zeros({1, 64, 32}, f32), b = a;
    for (Tile i : range(num_tiles(parts, 1, 64)))
      a += load(parts, {0, i, bid(0)}, {1, 64, 32}), b += load(parts, {1, i, bid(0)}, {1, 64, 32});
    store(dw, {bid(0)}, astype(sum(a, {0, 1}), dw.dtype()));
    store(db, {bid(0)}, astype(sum(b, {0, 1}), db.dtype()));
  });
  const Temporary parts = scratch({2, blocks, x.shape(1)}, f32);
  return Call(kernel, {blocks}, x, dy, w, mean, rstd, dx, parts, tr, width)
      .followed_by(Call(finish, {cdiv(x.shape(1), 32)}, parts, dw, db));
}

// The loss and its gradient at once.
PROGRAM(cross_entropy_loop, Tensor x, Tensor target, Tensor loss, Tensor dx, int64_t tile,
        bool approx) {
  static const Kernel kernel(
      "cross_entropy_loop", [](View x, View target, View loss, View dx, int tile, bool approx) {
        Tile row = bid(0), y = load(target, {row}, {}), top = -INFINITY, total = 0.f;
        for (Tile j : range(num_tiles(x, 1, tile))) {
          Tile v = astype(load(x, {row, j}, {1, tile}, {.padding = -INFINITY}), f32),
               next = maximum(top, max(v));
          total = total * exp(top - next) + sum(exp(v - next, {.approx = approx}));
          top = next;
        }
        Tile lse = top + log(total);
        store(loss, {row}, lse - load(x, {row, y}, {}));
        for (Tile j : range(num_tiles(x, 1, tile))) {
          Tile p = exp(load(x, {row, j}, {1, tile}) - lse, {.approx = approx});
          store(dx, {row, j}, astype(where(j * tile + arange(tile) == y, p - 1, p), dx.dtype()));
        }
      });
  return Call(kernel, {x.shape(0)}, x, target, loss, dx, tile, approx);
}

PROGRAM(cross_entropy_whole, Tensor x, Tensor target, Tensor loss, Tensor dx, int64_t width,
        bool approx) {
  static const Kernel kernel("cross_entropy_whole", [](View x, View target, View loss, View dx,
                                                       int width, bool approx) {
    Tile row = bid(0), y = load(target, {row}, {}),
         v = astype(load(x, {row, 0}, {1, width}, {.padding = -INFINITY}), f32);
    Tile top = max(v), e = exp(v - top, {.approx = approx}), total = sum(e), p = e * (1 / total);
    store(loss, {row}, top + log(total) - load(x, {row, y}, {}));
    store(dx, {row, 0}, astype(where(arange(width) == y, p - 1, p), dx.dtype()));
  });
  return Call(kernel, {x.shape(0)}, x, target, loss, dx, width, approx);
}

// One launch steps a whole model. Its tensors are cut from flat ones, in `layers` rounds of
// `sizes`.
PROGRAM(adamw_model, Tensor p, Tensor g, Tensor m, Tensor v, int64_t tile, int64_t layers,
        Shape sizes) {
  static const Kernel kernel(
      "adamw_model", [](Views ps, Views gs, Views ms, Views vs, View pieces, int tile) {
        const Tile which = load(pieces, {bid(0), 0}, {}), piece = load(pieces, {bid(0), 1}, {});
        const auto get = [&](const Views& list) { return load(list[which], {piece}, {tile}); };
        Tile old = get(ps), grad = get(gs), mean = 0.9 * get(ms) + 0.1 * grad,
             square = 0.999 * get(vs) + 0.001 * grad * grad;
        Tile size = sqrt(square * (1 / (1 - std::pow(0.999, 10)))) + 1e-8;
        store(ps[which], {piece}, old * 0.999 - 0.1 / (1 - std::pow(0.9, 10)) * mean / size);
        store(ms[which], {piece}, mean);
        store(vs[which], {piece}, square);
      });
  const int64_t count = layers * std::ssize(sizes);
  const auto listed = [&](const Tensor& flat) {
    std::vector<Tensor> parts;
    for (int64_t i = 0, start = 0; i < count; start += sizes[i++ % sizes.size()])
      parts.push_back(flat.slice(0, start, start + sizes[i % sizes.size()]));
    return TensorList(parts);
  };
  Shape pieces;
  for (int64_t i = 0; i < count; ++i)
    for (int64_t piece = 0; piece * tile < sizes[i % sizes.size()]; ++piece)
      pieces.insert(pieces.end(), {i, piece});
  const int64_t blocks = std::ssize(pieces) / 2;
  return Call(kernel, {blocks}, listed(p), listed(g), listed(m), listed(v),
              Tensor::from_host(p.device(), pieces, {blocks, 2}, i32), tile);
}

// A block owns tt tokens and td columns.
PROGRAM(embedding_backward, Tensor ids, Tensor dy, Tensor table, int64_t tt, int64_t td,
        bool is_relaxed) {
  static const Kernel kernel(
      "embedding_backward", [](View ids, View dy, View table, int tt, int td, bool is_relaxed) {
        Tile id = column(load(ids, {bid(1)}, {tt}, {.padding = -1}));
        atomic_add(table, {id, bid(0) * td + arange(td)}, load(dy, {bid(1), bid(0)}, {tt, td}),
                   is_relaxed ? relaxed : AtomicOptions{});
      });
  return Call(kernel, {cdiv(dy.shape(1), td), cdiv(dy.shape(0), tt)}, ids, dy, table, tt, td,
              is_relaxed);
}

} // namespace gallery
