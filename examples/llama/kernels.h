// The model's own kernels. With one row, a step is bound by memory and by the gaps between
// launches, so each product also does the norm before it and whatever follows it.
#pragma once

#include <tilejit/tilejit.h>
#include <tilejit/transformer.h>

namespace llama {

namespace tj = tilejit;
using tj::Call;
using tj::Tensor;

struct Linear {
  /// (1, outputs, inputs); or two such matrices, for silu(first) · second.
  Tensor weights;
  std::optional<Tensor> bias = {};
  /// Of an RMS norm that comes first.
  std::optional<Tensor> gains = {};
  float epsilon = 0;
};

/// out = layer(x), or with `accumulates`, out += layer(x).
Call linear(const Tensor& x, const Linear& layer, const Tensor& out, bool accumulates = false);

/// What one pass takes in: a whole prompt, or the newest token of each sequence. All hold i32.
struct Batch {
  Tensor tokens, positions, lengths, slots; ///< for each token; its length is its position + 1
  Tensor table;                             ///< the pages of each sequence
};

/// Projects x to the heads of q, k and v in `qkv`, rotates them, and writes k and v to the cache.
Call project_heads(const Tensor& x, const Linear& layer, const Tensor& angles, const Batch& batch,
                   const tj::kernels::PagedCache& cache, const Tensor& qkv);

/// Causal attention. `qkv` and `out` are (tokens, heads, size).
Call attend(const Tensor& qkv, const Batch& batch, const tj::kernels::PagedCache& cache,
            const Tensor& out);

} // namespace llama
