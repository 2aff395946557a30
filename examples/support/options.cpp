#include "options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

namespace example {

Options::Options(int argc, char** argv, std::string about)
    : left_(argv + 1, argv + argc), help_(std::move(about) + "\n\nOptions:\n") {
  wants_help_ = std::erase(left_, "-h") > 0;
  wants_help_ |= flag("--help", "show this text");
}

void Options::describe(const std::string& usage, const std::string& help) {
  help_ += fmt::format("  {:16}{}\n", usage, help);
}

std::optional<std::string> Options::take_value(const std::string& name) {
  for (auto word = left_.begin(); word != left_.end() && !wants_help_; ++word) {
    const bool is_joined = word->starts_with(name + "=");
    if (*word != name && !is_joined) continue;
    if (!is_joined && word + 1 == left_.end()) throw std::runtime_error(name + " needs a value");
    std::string value = is_joined ? word->substr(name.size() + 1) : word[1];
    left_.erase(word, word + (is_joined ? 1 : 2));
    return value;
  }
  return std::nullopt;
}

tj::Shape Options::sizes(const std::string& name, const std::string& help, const tj::Shape& on_gpu,
                         const tj::Shape& on_cpu) {
  const std::string smaller =
      on_gpu == on_cpu ? "" : fmt::format("; without a GPU {}", fmt::join(on_cpu, ", "));
  describe(name + " N", on_gpu.empty() ? help
                                       : fmt::format("{} (default {}{})", help,
                                                     fmt::join(on_gpu, ", "), smaller));
  const std::optional<std::string> given = take_value(name);
  if (!given)
    return wants_help_ || on_gpu == on_cpu || tj::Device::best().is_gpu() ? on_gpu : on_cpu;
  int number = 0;
  const auto [end, error] = std::from_chars(given->data(), given->data() + given->size(), number);
  if (error != std::errc() || *end || number < 1)
    throw std::runtime_error(
        fmt::format("{} takes a whole number from 1 to 2147483647, not '{}'", name, *given));
  return {number};
}

int64_t Options::size(const std::string& name, const std::string& help, int64_t on_gpu,
                      int64_t on_cpu) {
  return sizes(name, help, {on_gpu}, {on_cpu})[0];
}

std::string Options::text(const std::string& name, const std::string& help,
                          const std::string& fallback) {
  describe(name + " TEXT", fmt::format("{} (default {})", help, fallback));
  return take_value(name).value_or(fallback);
}

bool Options::flag(const std::string& name, const std::string& help) {
  describe(name, help);
  return std::erase(left_, name) > 0;
}

void Options::finish() const {
  if (wants_help_) {
    fmt::print("{}", help_);
    std::exit(0);
  }
  if (!left_.empty())
    throw std::runtime_error(fmt::format("'{}' is unknown or repeated; see --help", left_[0]));
}

int guarded(const std::function<void()>& body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}

} // namespace example
