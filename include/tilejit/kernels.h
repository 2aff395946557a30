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

/// These three work on the rows of a matrix, of up to 262,144 columns, and compute in f32
/// unless `out` is wider.
Call softmax(const Tensor& x, const Tensor& out, Location at = Location::here());
Call layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& out,
                float epsilon = 1e-5F, Location at = Location::here());
Call rms_norm(const Tensor& x, const Tensor& weight, const Tensor& out, float epsilon = 1e-5F,
              Location at = Location::here());

/// out = a·b for matrices, or for batches of them along a first axis. `tile` is {M, N, K}, or
/// {M, N, K, parts} to split K among that many blocks.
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
