#include "tuning/choices.h"

#include "disk_cache.h"
#include "files.h"
#include "kernel_state.h"
#include "steps.h"

#include <fmt/ranges.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/MemoryBuffer.h>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace tilejit::runtime {
namespace {

namespace json = llvm::json;

constexpr const char* format_name = "tilejit tuning";
constexpr int format_version = 1;

std::string describe_argument(const Launch& launch, int position) {
  using detail::Access;
  if (const Tensor* tensor = Access::tensor(launch.arguments[position]))
    return fmt::format("{}[{}]/[{}]@{}", tensor->dtype(), fmt::join(tensor->shape(), ", "),
                       fmt::join(tensor->strides(), ", "),
                       power_of_two_in(reinterpret_cast<std::intptr_t>(tensor->data()), 16));
  if (position < count_of(launch.parameters) &&
      launch.parameters[position].kind == detail::Parameter::Kind::scalar)
    return "_";
  return std::to_string(static_cast<int64_t>(Access::literal(launch.arguments[position]).bits));
}

/// Defaults are left out, so that a new option changes no key.
std::string describe_options(const KernelOptions& options) {
  std::string text;
  for (const auto& [name, value] :
       {std::pair("warps", options.warps), {"stages", options.stages}, {"max_sm", options.max_sm}})
    if (value) text += fmt::format(" {}={}", name, value);
  return text + (options.regroup ? "" : " regroup=0") + (options.hints ? "" : " hints=0");
}

[[noreturn]] void refuse_file(const std::string& path, const std::string& why, Location at) {
  fail(at, "the tuning file {} {}; it is left as it is, so mend it or name another file",
       in_quotes(path), why);
}

json::Object read_choices(const std::string& path, Location at) {
  const auto file = llvm::MemoryBuffer::getFile(path, false, false, /*IsVolatile=*/true);
  if (!file && file.getError() != std::errc::no_such_file_or_directory)
    refuse_file(path, fmt::format("cannot be read ({})", file.getError().message()), at);
  StringRef text = file ? (*file)->getBuffer() : "";
  text.consume_front("\xEF\xBB\xBF");
  if (text.trim().empty())
    return json::Object{
        {"format", format_name}, {"version", format_version}, {"choices", json::Object{}}};

  llvm::Expected<json::Value> parsed = json::parse(text);
  if (!parsed)
    refuse_file(path, fmt::format("is not JSON in UTF-8 ({})", llvm::toString(parsed.takeError())),
                at);
  json::Object* root = parsed->getAsObject();
  if (!root || root->getString("format") != StringRef(format_name) || !root->getInteger("version"))
    refuse_file(path, "is not one that tilejit wrote", at);
  if (*root->getInteger("version") != format_version)
    refuse_file(
        path,
        fmt::format("has version {}, which needs a newer tilejit", *root->getInteger("version")),
        at);
  if (!root->getObject("choices")) refuse_file(path, "has no \"choices\"", at);
  return std::move(*root);
}

} // namespace

std::string describe_candidate(const Call& call) {
  std::vector<std::string> steps;
  inspect_steps(call, Device::cpu(), [&](const detail::Step& step, std::span<const Argument> list) {
    const detail::KernelState& kernel = detail::Access::state(step.kernel);
    std::vector<std::string> arguments(list.size());
    for (int i = 0; i < count_of(list); ++i)
      arguments[i] = describe_argument(kernel.launch_of(step.grid, list), i);
    steps.push_back(fmt::format("{}({}) grid={}{}", kernel.name, fmt::join(arguments, ", "),
                                fmt::join(step.grid.size, "x"), describe_options(kernel.options)));
  });
  return fmt::format("{}", fmt::join(steps, "; "));
}

Choices::Choices(std::string path, Device device, const std::vector<Call>& candidates, Location at)
    : path_(std::move(path)), device_(StringRef(device.name()).split(" (cuda:").first), at_(at) {
  for (const Call& call : candidates) candidates_.push_back(describe_candidate(call));
  key_ = digest(fmt::format("{}\n{}", device_, fmt::join(candidates_, "\n")));
}

std::optional<size_t> Choices::find() const {
  const json::Object root = read_choices(path_, at_);
  const json::Value* entry = root.getObject("choices")->get(key_);
  if (!entry) return std::nullopt;
  if (const json::Object* fields = entry->getAsObject())
    if (const auto index = fields->getInteger("index");
        index && *index >= 0 && *index < count_of(candidates_))
      return *index;
  refuse_file(path_,
              fmt::format("needs an \"index\" from 0 to {} under {}", candidates_.size() - 1, key_),
              at_);
}

void Choices::save(size_t index, double seconds) const {
  // The file itself is replaced, so the lock is on its folder.
  std::error_code ignored;
  const std::filesystem::path folder = resolved(path_).parent_path();
  std::filesystem::create_directories(folder, ignored);
  const int lock = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  const auto unlock = llvm::make_scope_exit([&] { close(lock); });
  flock(lock, LOCK_EX);

  json::Object root = read_choices(path_, at_);
  const std::string& candidate = candidates_[index];
  (*root.getObject("choices"))[key_] =
      json::Object{{"index", static_cast<int64_t>(index)},
                   {"device", device_},
                   {"candidate", json::isUTF8(candidate) ? candidate : json::fixUTF8(candidate)},
                   {"microseconds", std::round(seconds * 1e6 * 16) / 16}};
  if (const std::error_code error =
          replace_file(path_, llvm::formatv("{0:2}\n", json::Value(std::move(root))).str()))
    fail(at_, "the tuning file {} cannot be written ({})", in_quotes(path_), error.message());
}

} // namespace tilejit::runtime
