// Greedy generation: a prefill for each prompt, and then one graph a token for all of them.
#include "../support/options.h"
#include "model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iostream>
#include <sstream>

namespace llama {
namespace {

using Tokens = std::vector<int>;

/// Ids are parted by spaces or commas, and a line may be in brackets, as Python prints a list.
std::vector<Tokens> read_prompts(int64_t vocabulary) {
  std::vector<Tokens> prompts;
  std::string line;
  for (int number = 1; std::getline(std::cin, line); ++number) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (line.starts_with('[') && line.ends_with(']')) line = line.substr(1, line.size() - 2);
    std::replace(line.begin(), line.end(), ',', ' ');
    std::istringstream words(line);
    Tokens prompt;
    for (std::string word; words >> word;) {
      int& id = prompt.emplace_back(-1);
      const char* const end = word.data() + word.size();
      if (std::from_chars(word.data(), end, id).ptr != end || id < 0 || id >= vocabulary)
        throw std::runtime_error(
            fmt::format("line {}: '{}' is no token id from 0 to {}", number, word, vocabulary - 1));
    }
    if (!prompt.empty()) prompts.push_back(prompt);
  }
  if (prompts.empty()) throw std::runtime_error("there is no prompt on standard input");
  return prompts;
}

tj::DType dtype_named(const std::string& name) {
  for (const tj::DType dtype : {tj::bf16, tj::f16, tj::f32})
    if (name == tj::name_of(dtype)) return dtype;
  throw std::runtime_error(fmt::format("--dtype takes bf16, f16 or f32, not '{}'", name));
}

/// A Batch in one tensor, so that one copy brings all that a pass needs.
class Inputs {
public:
  Inputs(tj::Device device, int64_t tokens, int64_t sequences, int64_t pages)
      : tokens_(tokens), pages_(pages),
        host_(Tensor::zeros(tj::Device::cpu(), {4 * tokens + sequences * pages}, tj::i32)),
        all_(Tensor::empty(device, host_.shape(), tj::i32)) {}

  /// Makes token `i` of the batch the one at `position` of a sequence.
  void set(int64_t i, int64_t row, const Tokens& sequence, int position, const Tokens& pages) {
    int* const words = static_cast<int*>(host_.data());
    const int slot = pages[position / page_size] * page_size + position % page_size;
    for (int field = 0; const int word : {sequence[position], position, position + 1, slot})
      words[field++ * tokens_ + i] = word;
    std::copy(pages.begin(), pages.end(), words + 4 * tokens_ + row * pages_);
  }
  void send(const tj::Stream& stream) const { all_.copy_from(host_, stream); }
  Batch batch() const {
    const auto field = [&](int i) { return all_.slice(0, i * tokens_, (i + 1) * tokens_); };
    return {field(0), field(1), field(2), field(3),
            all_.slice(0, 4 * tokens_, all_.size()).reshape({-1, pages_})};
  }

private:
  int64_t tokens_, pages_;
  Tensor host_, all_;
};

void run(int argc, char** argv) {
  example::Options options(
      argc, argv,
      "Continues prompts with a Llama or Qwen2 model. Each line of the input "
      "is the token ids\nof a prompt, and each line of the output those that follow.");
  const std::string folder = options.text("--model", "a Hugging Face folder", "."),
                    type = options.text("--dtype", "bf16, f16 or f32", "bf16"),
                    path = options.text(
                        "--logits", "a file for (steps, prompts, vocabulary) in f32", "/dev/null");
  const int64_t steps = options.size("--steps", "the most tokens to add to a prompt", 32, 8);
  const bool times =
      options.flag("--time", "print the time of each prefill, and of the first decode step");
  options.finish();

  const Config config = read_config(folder);
  std::vector<Tokens> sequences = read_prompts(config.vocabulary), added(sequences.size()),
                      pages(sequences.size());
  const int64_t count = std::ssize(sequences);
  int64_t longest = 0, all_pages = 0;
  for (const Tokens& prompt : sequences) {
    longest = std::max(longest, std::ssize(prompt) + steps - 1);
    all_pages += tj::cdiv(std::ssize(prompt) + steps - 1, page_size);
  }
  if (longest > config.positions)
    throw std::runtime_error(
        fmt::format("a sequence would reach {} tokens, but max_position_embeddings is {}", longest,
                    config.positions));
  const tj::Device device = tj::Device::best();
  const tj::Stream stream = device.stream();
  const Model model(config, Weights(folder), device, dtype_named(type), all_pages, longest);
  const Tensor logits = Tensor::empty(device, {count, config.vocabulary}, tj::f32),
               next = Tensor::empty(device, {count}, tj::i32);

  int pages_taken = 0;
  const auto grow = [&](int64_t i) {
    while (pages[i].size() * page_size < sequences[i].size()) pages[i].push_back(pages_taken++);
  };
  const auto launch = [&](const tj::Graph& graph, const Inputs& inputs, const std::string& label) {
    inputs.send(stream);
    graph.launch(stream);
    if (times && !label.empty())
      fmt::print(stderr, "{}: {:.1f} us\n", label,
                 1e6 * device.time([&](const tj::Stream& on) { graph.launch(on); }));
  };

  for (int64_t i = 0; i < count; ++i) {
    grow(i);
    Inputs inputs(device, std::ssize(sequences[i]), 1, std::ssize(pages[i]));
    for (int at = 0; at < std::ssize(sequences[i]); ++at)
      inputs.set(at, 0, sequences[i], at, pages[i]);
    launch(model.forward(inputs.batch(), logits.slice(0, i, i + 1), next.slice(0, i, i + 1))
               .capture(device),
           inputs, fmt::format("prefill of {} tokens", sequences[i].size()));
    stream.synchronize();
  }

  std::ofstream file(path, std::ios::binary);
  Inputs inputs(device, count, count, tj::cdiv(longest, page_size));
  std::optional<tj::Graph> decode;
  const auto has_ended = [&](const Tokens& tokens) {
    return !tokens.empty() && std::ranges::count(config.end_tokens, tokens.back());
  };
  for (int64_t step = 1;; ++step) {
    if (path != "/dev/null")
      file.write(reinterpret_cast<const char*>(logits.to_host<float>().data()), logits.size() * 4);
    if (!file.flush()) throw std::runtime_error(fmt::format("cannot write {}", path));
    // A sequence that has ended stays in the batch, so that one graph does for every step.
    for (int64_t i = 0; const int token : next.to_host<int>()) {
      if (!has_ended(added[i])) added[i].push_back(token);
      sequences[i++].push_back(token);
    }
    if (step == steps || std::all_of(added.begin(), added.end(), has_ended)) break;
    for (int64_t i = 0; i < count; ++i) {
      grow(i);
      inputs.set(i, i, sequences[i], static_cast<int>(sequences[i].size()) - 1, pages[i]);
    }
    if (!decode) decode = model.forward(inputs.batch(), logits, next).capture(device);
    launch(*decode, inputs, step > 1 ? "" : fmt::format("decode step at batch {}", count));
  }
  for (const Tokens& tokens : added) fmt::print("{}\n", fmt::join(tokens, " "));
}

} // namespace
} // namespace llama

int main(int argc, char** argv) {
  return example::guarded([&] { llama::run(argc, argv); });
}
