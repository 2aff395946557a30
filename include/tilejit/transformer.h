// Ready kernels for transformers. As in <tilejit/kernels.h>, each checks its tensors and returns a
// Call. Tensors of lengths, positions, pages, slots and experts hold i32 or i64, and no value in
// them can make a kernel touch memory outside a tensor.
#pragma once

#include "tilejit/elementwise.h"
#include "tilejit/kernels.h"

#pragma GCC visibility push(default)
namespace tilejit::kernels {

/// The corner of the scores that a causal mask's diagonal meets: the first query stands at the
/// first key, or the last query at the last key.
enum class Causal { none, top_left, bottom_right };

/// Sequence i of a ragged batch has tokens starts[i] to starts[i + 1] - 1.
struct Ragged {
  Tensor query_starts, key_starts;
};

struct AttentionOptions {
  Causal causal = Causal::none;
  std::optional<float> scale = {}; ///< positive; 1 / √size by default
  std::int64_t window = 0;         ///< hides keys this far from a query or farther; 0 hides none
  float soft_cap = 0;              ///< scores become cap · tanh(score / cap); 0 leaves them
  /// Tensors are then (tokens, heads, size).
  std::optional<Ragged> ragged = {};
  /// Each query's log-sum-exp of its scores, in f32, shaped as `q` without its last axis.
  /// `attention` writes it, and `attention_backward` needs it.
  std::optional<Tensor> lse = {};
  /// Makes `attention_backward` give the same bits on every run, as `attention` always does.
  bool deterministic = false;
};

/// softmax(scale · q·kᵀ)·v, for (batch, heads, length, size) in f16 or bf16, with sizes up to 256.
/// Several query heads may share a key head. A query that sees no key gives zeros.
Call attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
               const AttentionOptions& options, Location at = Location::here());
/// Its gradients, from `out` and the options of the forward call.
Call attention_backward(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                        const Tensor& grad_out, const Tensor& grad_q, const Tensor& grad_k,
                        const Tensor& grad_v, const AttentionOptions& options,
                        Location at = Location::here());

/// Both are (pages, tokens a page, heads, size), in the queries' type or in fp8. An element stands
/// for its value times the scale.
struct PagedCache {
  Tensor keys, values;
  float key_scale = 1, value_scale = 1;
};

struct DecodeOptions {
  std::optional<float> scale = {}; ///< these three are as in AttentionOptions
  std::int64_t window = 0;
  float soft_cap = 0;
  /// The equal shares that the batch's tokens are cut into; 0 picks enough to fill the GPU.
  std::int64_t shares = 0;
};

/// Attention of one query a sequence, (batch, heads, size), over the first lengths[i] tokens in
/// the pages of row i of `table`. Lengths are clamped to what a row can hold, and a page that does
/// not exist reads as zeros. An empty sequence gives zeros.
Call paged_decode(const Tensor& q, const PagedCache& cache, const Tensor& table,
                  const Tensor& lengths, const Tensor& out, const DecodeOptions& options = {},
                  Location at = Location::here());
/// The same for multi-head latent attention. All heads share a cache of (pages, tokens a page,
/// size). A token's row is its key, and the row's first out.shape(2) elements are its value.
Call latent_decode(const Tensor& q, const Tensor& cache, const Tensor& table, const Tensor& lengths,
                   const Tensor& out, const DecodeOptions& options = {},
                   Location at = Location::here());

struct RopeOptions {
  /// Pairs element 2i with 2i + 1, as GPT-J does, and not i with i + width / 2, as Llama does.
  bool interleaved = false;
};

/// Rotates q and k, which are (tokens, heads, size), in place. A row of `angles` is a position's
/// cosines and then its sines; as many elements of each head are rotated as the row has. A position
/// that has no row makes them zeros.
Call rope(const Tensor& q, const Tensor& k, const Tensor& positions, const Tensor& angles,
          RopeOptions options = {}, Location at = Location::here());
/// The same, and writes token i's key and value at slots[i] = page · tokens a page + offset. A
/// slot that does not exist, such as -1, is skipped.
Call rope_and_cache(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& positions,
                    const Tensor& angles, const PagedCache& cache, const Tensor& slots,
                    RopeOptions options = {}, Location at = Location::here());

/// residual += x, and out = rms_norm(residual, weight). `out` may be `x`.
Call add_rms_norm(const Tensor& x, const Tensor& residual, const Tensor& weight, const Tensor& out,
                  float epsilon = 1e-5F, Location at = Location::here());
/// out = silu(gate) · up, for matrices.
Call swiglu(const Tensor& gate, const Tensor& up, const Tensor& out,
            Location at = Location::here());
/// Row i of `out` is row ids[i] of `table`, or zeros if there is none.
Call embedding(const Tensor& table, const Tensor& ids, const Tensor& out,
               Location at = Location::here());

/// x ≈ out · scales, for `out` in fp8 or i8. Each `group` elements of a row, or with 0 the whole
/// row, share a scale; `scales` is (rows, groups), in f32.
Call quantize(const Tensor& x, const Tensor& out, const Tensor& scales, std::int64_t group = 0,
              Location at = Location::here());

struct QuantizedOptions {
  /// How integers in `w` hold 4-bit weights, lowest bits first. Without it, `w` holds i8 or fp8.
  std::optional<Packed> packed = {};
  std::int64_t group = 0; ///< weights along K that share a scale: a multiple of 32, or 0 for all
  std::int64_t rows = 1;  ///< rows of `w` that share a scale
  /// Shaped as `scales`, and taken from the weights before they are scaled.
  std::optional<Tensor> zero_points = {};
  /// Of `quantize` with the same group, for an `x` of the weights' own 8-bit type.
  std::optional<Tensor> x_scales = {};
};

/// out = x·(w · scales)ᵀ, for x (M, K) in f16 or bf16, w (N, K) and scales (N / rows, K / group).
Call quantized_linear(const Tensor& x, const Tensor& w, const Tensor& scales, const Tensor& out,
                      const QuantizedOptions& options = {}, Location at = Location::here());

struct RoutingOptions {
  /// A token's weights are the softmax of its chosen scores; if false, of all its scores.
  bool renormalize = true;
};

/// From scores (tokens, experts), each token's best experts and their weights, (tokens, top).
Call route(const Tensor& scores, const Tensor& chosen, const Tensor& weights,
           RoutingOptions options = {}, Location at = Location::here());

/// Expert e maps x to swiglu(x·gate[e]ᵀ, x·up[e]ᵀ)·down[e]ᵀ.
struct Experts {
  Tensor gate, up; ///< (experts, inner, hidden)
  Tensor down;     ///< (experts, hidden, inner)
};

/// The weighted sum of what each token's chosen experts make of it, for (tokens, hidden) in f16 or
/// bf16. A number that is no expert, such as -1, adds nothing.
Call apply_experts(const Tensor& x, const Experts& experts, const Tensor& chosen,
                   const Tensor& weights, const Tensor& out, Location at = Location::here());
/// `route` to `top` experts a token, and then `apply_experts`.
Call mixture_of_experts(const Tensor& x, const Experts& experts, const Tensor& scores,
                        std::int64_t top, const Tensor& out, RoutingOptions options = {},
                        Location at = Location::here());

} // namespace tilejit::kernels
#pragma GCC visibility pop
