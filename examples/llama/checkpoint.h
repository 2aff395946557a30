// A Hugging Face folder: config.json, and weights in one or more safetensors files.
#pragma once

#include <tilejit/tilejit.h>

#include <filesystem>
#include <map>

namespace tj = tilejit;

namespace llama {

using std::int64_t;

struct Config {
  int64_t vocabulary, hidden, inner, layers, heads, key_heads, head_size, positions;
  float epsilon;
  bool ties_embeddings, has_qkv_bias;
  /// RoPE's angle per position, for each pair of a head's elements.
  std::vector<float> frequencies;
  std::vector<int64_t> end_tokens;
};

Config read_config(const std::filesystem::path& folder);

class Weights {
public:
  explicit Weights(const std::filesystem::path& folder);

  /// Checks the shape, and converts to `dtype`.
  tj::Tensor take(const std::string& name, tj::Device device, const tj::Shape& shape,
                  tj::DType dtype);
  void ignore(const std::string& name) { entries_.erase(name); }
  /// A weight that nothing took would belong to some other model.
  void check_all_taken() const;

private:
  struct Entry {
    std::filesystem::path file;
    tj::DType dtype;
    tj::Shape shape;
    std::uint64_t start, bytes;
  };
  void read_header(const std::filesystem::path& file);

  std::filesystem::path folder_;
  std::map<std::string, Entry> entries_;
};

} // namespace llama
