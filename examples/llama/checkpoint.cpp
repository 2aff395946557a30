#include "checkpoint.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <numbers>
#include <set>

namespace llama {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

template <class... Args>
void require(bool holds, fmt::format_string<Args...> trouble, Args&&... args) {
  if (!holds) throw std::invalid_argument(fmt::format(trouble, std::forward<Args>(args)...));
}

/// Blames the file for whatever goes wrong while it is read.
template <class Read> auto reading(const fs::path& file, Read read) {
  try {
    std::ifstream stream(file, std::ios::binary);
    require(stream && fs::is_regular_file(file), "there is no such file, or it cannot be read");
    return read(stream);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", file.string(), error.what()));
  }
}

/// A null stands for a key that is left out.
Json field(const Json& object, const char* key, const Json& fallback = {}) {
  require(object.is_object(), "expected an object with {}, not {}", key, object.type_name());
  return object.value(key, Json()).is_null() ? fallback : object[key];
}

double positive(const Json& object, const char* key, const Json& fallback = {}) {
  const Json value = field(object, key, fallback);
  require(!value.is_null(), "{} is missing", key);
  require(value.is_number() && value > 0, "{} must be a positive number, not {}", key,
          value.dump());
  return value;
}

int64_t size(const Json& object, const char* key, const Json& fallback = {}) {
  const double value = positive(object, key, fallback);
  require(value == std::floor(value) && value <= 1 << 24,
          "{} must be a whole number up to 2^24, not {}", key, value);
  return static_cast<int64_t>(value);
}

/// The setting must be one of these, and is the first if it is left out.
Json one_of(const Json& object, const char* key, const Json::array_t& known) {
  Json value = field(object, key, known[0]);
  require(std::find(known.begin(), known.end(), value) != known.end(),
          "{} is {}, but only {} is supported", key, value.dump(), Json(known).dump());
  return value;
}

std::vector<float> rope_frequencies(const Json& json, int64_t head_size) {
  Json rope = field(json, "rope_scaling", field(json, "rope_parameters", Json::object()));
  rope["rope_type"] = field(rope, "rope_type", field(rope, "type"));
  const Json kind = one_of(rope, "rope_type", {"default", "linear", "llama3"});
  one_of(rope, "partial_rotary_factor", {1});
  const double theta = positive(rope, "rope_theta", positive(json, "rope_theta", 1e4)),
               factor = kind == "default" ? 1 : positive(rope, "factor");
  std::vector<float> frequencies;
  for (int64_t i = 0; i < head_size; i += 2) {
    const double frequency = std::pow(theta, -static_cast<double>(i) / head_size);
    double kept = 0;
    if (kind == "llama3") { // slows only those that made few turns in training
      const double turns = frequency * positive(rope, "original_max_position_embeddings") /
                           (2 * std::numbers::pi),
                   low = positive(rope, "low_freq_factor"),
                   high = positive(rope, "high_freq_factor");
      require(low < high, "low_freq_factor must be less than high_freq_factor");
      kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    }
    frequencies.push_back(static_cast<float>(frequency * (kept + (1 - kept) / factor)));
  }
  return frequencies;
}

Config config_from(const Json& json) {
  require(!field(json, "model_type").is_null(), "model_type is missing");
  Config config = {};
  config.has_qkv_bias = one_of(json, "model_type", {"llama", "qwen2"}) == "qwen2";
  config.ties_embeddings = one_of(json, "tie_word_embeddings", {false, true});
  one_of(json, "hidden_act", {"silu"});
  one_of(json, "partial_rotary_factor", {1});
  for (const char* key : {"attention_bias", "mlp_bias", "use_sliding_window"})
    one_of(json, key, {false});
  require(field(json, "quantization_config").is_null(), "quantized models are not supported");
  config.vocabulary = size(json, "vocab_size");
  config.hidden = size(json, "hidden_size");
  config.inner = size(json, "intermediate_size");
  config.layers = size(json, "num_hidden_layers");
  config.heads = size(json, "num_attention_heads");
  config.key_heads = size(json, "num_key_value_heads", config.heads);
  config.head_size = size(json, "head_dim", config.hidden / config.heads);
  config.positions = size(json, "max_position_embeddings");
  config.epsilon = static_cast<float>(positive(json, "rms_norm_eps", 1e-6));
  require(config.heads % config.key_heads == 0,
          "num_attention_heads must be a multiple of num_key_value_heads");
  require(config.head_size % 2 == 0, "RoPE needs an even head_dim, not {}", config.head_size);
  config.frequencies = rope_frequencies(json, config.head_size);
  for (const Json& token : field(json, "eos_token_id")) { // one, or a list
    require(token.is_number_integer(), "eos_token_id must hold integers, not {}", token.dump());
    config.end_tokens.push_back(token);
  }
  return config;
}

} // namespace

Config read_config(const fs::path& folder) {
  return reading(folder / "config.json",
                 [](std::istream& in) { return config_from(Json::parse(in)); });
}

Weights::Weights(const fs::path& folder) : folder_(folder) {
  const fs::path index = folder / "model.safetensors.index.json";
  std::set<std::string> files = {"model.safetensors"};
  if (fs::exists(index) && !fs::exists(folder / *files.begin()))
    reading(index, [&](std::istream& in) {
      files.clear();
      for (const std::string name : Json(Json::parse(in).at("weight_map"))) {
        require(fs::path(name).filename() == name, "{} is not in this folder", Json(name).dump());
        files.insert(name);
      }
    });
  for (const std::string& name : files) read_header(folder / name);
}

void Weights::read_header(const fs::path& file) {
  reading(file, [&](std::istream& in) {
    const std::uint64_t length = fs::file_size(file);
    std::uint64_t header = 0;
    require(in.read(reinterpret_cast<char*>(&header), 8) && header <= length - 8 &&
                header < 1 << 27,
            "this is no safetensors file: it may be cut short, or be only a Git LFS pointer");
    std::string text(header, '\0');
    in.read(text.data(), static_cast<std::streamsize>(header));
    const Json tensors = Json::parse(text);
    std::multimap<std::uint64_t, std::uint64_t> spans;
    for (const auto& [name, tensor] : tensors.items()) {
      if (name == "__metadata__") continue;
      static const std::map<Json, tj::DType> types = {
          {"F32", tj::f32}, {"F16", tj::f16}, {"BF16", tj::bf16}};
      const auto type = types.find(tensor.at("dtype"));
      require(type != types.end(), "{} holds {}, but only F32, F16 and BF16 are supported", name,
              tensor["dtype"].dump());
      const auto [start, end] = tensor.at("data_offsets").get<std::array<std::uint64_t, 2>>();
      const Entry entry = {file, type->second, tensor.at("shape"), 8 + header + start, end - start};
      double bytes = tj::size_of(entry.dtype);
      for (const int64_t extent : entry.shape) bytes *= static_cast<double>(extent);
      require(start <= end && bytes == static_cast<double>(entry.bytes),
              "the data_offsets of {} do not fit its shape", name);
      require(end <= length - 8 - header, "the file is cut short, before the end of {}", name);
      require(entries_.emplace(name, entry).second, "{} is in another file too", name);
      if (start < end) spans.emplace(start, end);
    }
    std::uint64_t covered = 0;
    for (const auto& [start, end] : spans)
      require(start == std::exchange(covered, end), "its tensors overlap, or leave a gap");
    require(covered == length - 8 - header, "there are bytes after its last tensor");
  });
}

tj::Tensor Weights::take(const std::string& name, tj::Device device, const tj::Shape& shape,
                         tj::DType dtype) {
  const auto found = entries_.extract(name);
  require(!found.empty(), "{}: the weights lack {}", folder_.string(), name);
  const Entry& entry = found.mapped();
  const tj::Tensor stored = reading(entry.file, [&](std::istream& in) {
    require(entry.shape == shape, "{} has shape {}, but config.json asks for {}", name, entry.shape,
            shape);
    std::vector<std::byte> bytes(entry.bytes);
    in.seekg(static_cast<std::streamoff>(entry.start));
    in.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
    require(in.good(), "{} cannot be read", name);
    return tj::Tensor::from_bytes(device, bytes, shape, entry.dtype);
  });
  tj::Tensor converted = dtype == entry.dtype ? stored : tj::Tensor::empty(device, shape, dtype);
  if (dtype != entry.dtype) converted.copy_from(stored, device.stream());
  return converted;
}

void Weights::check_all_taken() const {
  for (const auto& [name, entry] : entries_)
    require(name.ends_with(".rotary_emb.inv_freq"),
            "{}: {} is no part of the model that config.json describes", entry.file.string(), name);
}

} // namespace llama
