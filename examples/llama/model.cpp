#include "model.h"

#include <fmt/format.h>

#include <cmath>

namespace llama {
namespace {

/// Each position's cosines, and then its sines.
Tensor rope_angles(const std::vector<float>& frequencies, int64_t positions, tj::Device device) {
  std::vector<float> table;
  for (int64_t position = 0; position < positions; ++position)
    for (const bool is_sine : {false, true})
      for (const float frequency : frequencies) {
        const float angle = static_cast<float>(position) * frequency;
        table.push_back(is_sine ? std::sin(angle) : std::cos(angle));
      }
  return Tensor::from_host(device, table, {positions, 2 * std::ssize(frequencies)});
}

/// Joined along the first axis, so that one kernel reads them all.
Tensor joined(const std::vector<Tensor>& parts) {
  tj::Shape shape = parts[0].shape();
  shape[0] = 0;
  for (const Tensor& part : parts) shape[0] += part.shape(0);
  Tensor whole = Tensor::empty(parts[0].device(), shape, parts[0].dtype());
  for (int64_t start = 0; const Tensor& part : parts) {
    whole.slice(0, start, start + part.shape(0)).copy_from(part, whole.device().stream());
    start += part.shape(0);
  }
  return whole;
}

} // namespace

Model::Model(const Config& config, Weights weights, tj::Device device, tj::DType dtype,
             int64_t pages, int64_t longest)
    : config_(config), embeddings_(weights.take("model.embed_tokens.weight", device,
                                                {config.vocabulary, config.hidden}, dtype)),
      angles_(rope_angles(config.frequencies, longest, device)),
      head_{embeddings_,
            {},
            weights.take("model.norm.weight", device, {config.hidden}, dtype),
            config.epsilon} {
  if (config.ties_embeddings)
    weights.ignore("lm_head.weight");
  else
    head_.weights = weights.take("lm_head.weight", device, embeddings_.shape(), dtype);
  head_.weights = head_.weights.reshape({1, -1, config.hidden});

  const int64_t hidden = config.hidden, inner = config.inner, q = config.heads * config.head_size,
                k = config.key_heads * config.head_size;
  for (int64_t i = 0; i < config.layers; ++i) {
    const auto take = [&](const std::string& name, const tj::Shape& shape) {
      return weights.take(fmt::format("model.layers.{}.{}", i, name), device, shape, dtype);
    };
    const auto matrix = [&](const std::string& name, int64_t rows, int64_t columns) {
      return take(name + "_proj.weight", {rows, columns});
    };
    const auto new_cache = [&] {
      return Tensor::zeros(device, {pages, page_size, config.key_heads, config.head_size}, dtype);
    };
    std::optional<Tensor> bias;
    if (config.has_qkv_bias)
      bias = joined({take("self_attn.q_proj.bias", {q}), take("self_attn.k_proj.bias", {k}),
                     take("self_attn.v_proj.bias", {k})});
    const Tensor qkv = joined({matrix("self_attn.q", q, hidden), matrix("self_attn.k", k, hidden),
                               matrix("self_attn.v", k, hidden)}),
                 gate_and_up =
                     joined({matrix("mlp.gate", inner, hidden), matrix("mlp.up", inner, hidden)});
    layers_.push_back({
        {qkv.reshape({1, -1, hidden}), bias, take("input_layernorm.weight", {hidden}),
         config.epsilon},
        {matrix("self_attn.o", hidden, q).reshape({1, hidden, q})},
        {gate_and_up.reshape({2, inner, hidden}),
         {},
         take("post_attention_layernorm.weight", {hidden}),
         config.epsilon},
        {matrix("mlp.down", hidden, inner).reshape({1, hidden, inner})},
        {new_cache(), new_cache()},
    });
  }
  weights.check_all_taken();
}

Call Model::forward(const Batch& batch, const Tensor& logits, const Tensor& next) const {
  const int64_t tokens = batch.tokens.shape(0), sequences = batch.table.shape(0);
  const auto temporary = [&](const tj::Shape& shape) {
    return tj::Temporary(embeddings_.device(), shape, embeddings_.dtype());
  };
  const Tensor x = temporary({tokens, config_.hidden}), inner = temporary({tokens, config_.inner}),
               qkv = temporary({tokens, config_.heads + 2 * config_.key_heads, config_.head_size}),
               mixed = temporary({tokens, config_.heads, config_.head_size});
  Call call = tj::kernels::embedding(embeddings_, batch.tokens, x);
  for (const Layer& layer : layers_)
    call = call.followed_by(project_heads(x, layer.qkv, angles_, batch, layer.cache, qkv))
               .followed_by(attend(qkv, batch, layer.cache, mixed))
               .followed_by(linear(mixed.reshape({tokens, -1}), layer.output, x, true))
               .followed_by(linear(x, layer.gate_and_up, inner))
               .followed_by(linear(inner, layer.down, x, true));
  const tj::Temporary largest(x.device(), {sequences, 1}, tj::f32);
  return call.followed_by(linear(x.slice(0, tokens - sequences, tokens), head_, logits))
      .followed_by(tj::kernels::row_topk(logits, largest, next.reshape({sequences, 1})));
}

} // namespace llama
