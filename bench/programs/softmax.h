#pragma once

#include "program.h"

namespace gallery {

/// The running softmax of attention. `take` gives the weights of one tile of scores, in base 2.
struct Softmax {
  Tile top, total, decay;
  explicit Softmax(int rows)
      : top(full({rows, 1}, -1e30, f32)), total(zeros({rows, 1}, f32)), decay(total) {}
  Tile take(const Tile& scores, DType dtype) {
    Tile next = maximum(top, max(scores, 1, {.keepdims = true})), p = exp2(scores - next, fast);
    decay = exp2(top - next, fast);
    total = total * decay + sum(p, 1, {.keepdims = true});
    top = next;
    return astype(p, dtype);
  }
};

} // namespace gallery
