// A Llama or Qwen2 model, with a paged cache of keys and values.
#pragma once

#include "checkpoint.h"
#include "kernels.h"

namespace llama {

constexpr int64_t page_size = 64;

class Model {
public:
  /// The cache has `pages` pages, and a sequence may be `longest` tokens long.
  Model(const Config& config, Weights weights, tj::Device device, tj::DType dtype, int64_t pages,
        int64_t longest);

  /// Adds the batch to the cache. For each sequence, gives the logits after its last token, in f32,
  /// and the likeliest next token.
  Call forward(const Batch& batch, const Tensor& logits, const Tensor& next) const;

private:
  struct Layer {
    Linear qkv, output, gate_and_up, down;
    tj::kernels::PagedCache cache;
  };

  Config config_;
  Tensor embeddings_, angles_;
  Linear head_;
  std::vector<Layer> layers_;
};

} // namespace llama
