// Ready kernels. Each function checks its tensors and picks tiles; the Call it returns launches.
//
//     tj::kernels::softmax(x, out).launch(stream);
#pragma once

#include "tilejit/call.h"

#pragma GCC visibility push(default)
namespace tilejit::kernels {

using tilejit::Call;

// Wherever a tile is optional, leaving it out lets the library choose. Sums and products are
// computed in a type at least as wide as that of `out`.

/// out = a + b, for one or two axes.
Call add(const Tensor& a, const Tensor& b, const Tensor& out, Shape tile = {},
         Location at = Location::here());

enum class TiledAxes { inner, outer };
/// out = a + b for four axes. A block's tile covers two of them whole; the grid covers the others.
Call add_4d(const Tensor& a, const Tensor& b, const Tensor& out, TiledAxes axes = TiledAxes::inner,
            Location at = Location::here());

/// out = a + b for (lanes, values). A block owns 256 lanes, and walks along their values one by
/// one.
Call add_by_lanes(const Tensor& a, const Tensor& b, const Tensor& out,
                  Location at = Location::here());

/// out = x, and out = the transpose of x, for two axes.
Call copy(const Tensor& x, const Tensor& out, Shape tile = {}, Location at = Location::here());
Call transpose(const Tensor& x, const Tensor& out, Shape tile = {}, Location at = Location::here());

/// out = a · diag(d). A block owns `rows` rows of a tile's columns: one tile's worth if 0, and
/// otherwise as many tiles as cover them, one after another.
Call diagonal_scale(const Tensor& a, const Tensor& d, const Tensor& out, Shape tile = {},
                    std::int64_t rows = 0, Location at = Location::here());

/// (M, K) to (M). A block owns a row, and walks it `tile_k` elements at a time.
Call row_sum(const Tensor& x, const Tensor& out, int tile_k = 0, Location at = Location::here());
/// The running sum along each row of a matrix.
Call row_cumsum(const Tensor& x, const Tensor& out, Location at = Location::here());

/// Over all the elements of a tensor, in row-major order; its strides must allow a `reshape` to
/// one axis. `out` has one element, or for `cumsum` as many as `x`. `argmax` skips NaN.
Call sum(const Tensor& x, const Tensor& out, Location at = Location::here());
Call argmax(const Tensor& x, const Tensor& out, Location at = Location::here());
Call cumsum(const Tensor& x, const Tensor& out, Location at = Location::here());

/// Sorts each row of a matrix, of up to 262,144 columns. Stable; NaN comes last.
Call row_sort(const Tensor& x, const Tensor& values, const Tensor& indices, bool descending = false,
              Location at = Location::here());
/// The largest elements of each row, largest first: as many as `values` has columns, up to 4096.
Call row_topk(const Tensor& x, const Tensor& values, const Tensor& indices,
              Location at = Location::here());

struct SamplingOptions {
  float temperature = 1;  ///< 0 leaves only the largest
  std::int64_t top_k = 0; ///< keeps this many of the likeliest; 0 keeps all
  float top_p = 1;        ///< of those, keeps the fewest that have this share of the probability
};

/// Draws a column from the softmax of each row, of up to 262,144 logits, by that row's number in
/// `uniforms`, which lies in [0, 1). Columns that tie at a cut are all kept.
Call sample(const Tensor& logits, const Tensor& uniforms, const Tensor& out,
            SamplingOptions options = {}, Location at = Location::here());

/// These three work on the rows of a matrix, of up to 262,144 columns, and compute in f32
/// unless `out` is wider.
Call softmax(const Tensor& x, const Tensor& out, Location at = Location::here());
Call layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& out,
                float epsilon = 1e-5F, Location at = Location::here());
Call rms_norm(const Tensor& x, const Tensor& weight, const Tensor& out, float epsilon = 1e-5F,
              Location at = Location::here());

/// Their gradients, from that of the output. The rows' statistics are computed again.
Call layer_norm_backward(const Tensor& x, const Tensor& weight, const Tensor& grad_out,
                         const Tensor& grad_x, const Tensor& grad_weight, const Tensor& grad_bias,
                         float epsilon = 1e-5F, Location at = Location::here());
Call rms_norm_backward(const Tensor& x, const Tensor& weight, const Tensor& grad_out,
                       const Tensor& grad_x, const Tensor& grad_weight, float epsilon = 1e-5F,
                       Location at = Location::here());

/// A loss for each row of `logits`. A row whose target is no column, such as -100, gives 0.
Call cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& losses,
                   Location at = Location::here());
/// The same, and the gradient of the losses weighted by `grad_losses`. It may overwrite `logits`.
Call cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& losses,
                   const Tensor& grad_losses, const Tensor& grad_logits,
                   Location at = Location::here());

struct AdamWOptions {
  double learning_rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weight_decay = 1e-2;
};

/// Step number `step`, from 1, of AdamW, in place. `means` and `squares` are the running averages
/// of the gradients and of their squares. Each parameter takes one launch.
Call adamw(const std::vector<Tensor>& parameters, const std::vector<Tensor>& gradients,
           const std::vector<Tensor>& means, const std::vector<Tensor>& squares, std::int64_t step,
           AdamWOptions options = {}, Location at = Location::here());
/// The same in one launch, for lists of tensors that have one axis each.
Call adamw(const TensorList& parameters, const TensorList& gradients, const TensorList& means,
           const TensorList& squares, std::int64_t step, AdamWOptions options = {},
           Location at = Location::here());

/// out = a·b for matrices, or for batches of them along a first axis. `tile` is {M, N, K}, or
/// {M, N, K, parts} to split K among that many blocks. As in any kernel, the compiler picks the
/// tile that runs, unless `keeps_tile` is set.
Call matmul(const Tensor& a, const Tensor& b, const Tensor& out, Shape tile = {},
            Location at = Location::here());
/// out = (a·b + a·c)², squared element by element, with both products computed.
Call dual_gemm(const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& out,
               Shape tile = {}, Location at = Location::here());

/// softmax(q·kᵀ / √size)·v, for (batch, heads, length, size). Several query heads may share a key
/// head. With `causal`, query i sees keys 0 to i.
Call attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
               bool causal = false, Location at = Location::here());

} // namespace tilejit::kernels
#pragma GCC visibility pop
