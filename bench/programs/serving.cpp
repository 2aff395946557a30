// The library's ready kernels for transformers.
#include "program.h"
#include "tilejit/transformer.h"

namespace gallery {

// Causal, for (head, token, d).
PROGRAM(ready_attention_backward, Tensor q, Tensor k, Tensor v, Tensor out, Tensor grad, Tensor lse,
        Tensor grad_q, Tensor grad_k, Tensor grad_v, bool deterministic) {
  const auto batch = [](const Tensor& x) {
    Shape shape = x.shape();
    shape.insert(shape.begin(), 1);
    return x.reshape(shape);
  };
  return ready::attention_backward(
      batch(q), batch(k), batch(v), batch(out), batch(grad), batch(grad_q), batch(grad_k),
      batch(grad_v),
      {.causal = ready::Causal::top_left, .lse = batch(lse), .deterministic = deterministic});
}

PROGRAM(paged_decode, Tensor q, Tensor keys, Tensor values, Tensor table, Tensor lengths,
        Tensor out) {
  return ready::paged_decode(q, {keys, values}, table, lengths, out);
}

PROGRAM(latent_decode, Tensor q, Tensor cache, Tensor table, Tensor lengths, Tensor out) {
  return ready::latent_decode(q, cache, table, lengths, out, {.scale = 1 / 24.F});
}

// `first` holds each expert's gate rows and then its up rows.
PROGRAM(experts, Tensor x, Tensor first, Tensor down, Tensor scores, Tensor out, int64_t top) {
  const int64_t inner = down.shape(2);
  return ready::mixture_of_experts(
      x, {first.slice(1, 0, inner), first.slice(1, inner, 2 * inner), down}, scores, top, out);
}

} // namespace gallery
