#include "tuning/choices.h"

#include "files.h"

#include <fmt/format.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/MemoryBuffer.h>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cmath>

namespace tilejit::runtime {
namespace {

namespace json = llvm::json;
using llvm::StringRef;

constexpr const char* format_name = "tilejit tuning";
constexpr int format_version = 1;
constexpr int most_depth = 100;

[[noreturn]] void refuse_file(const std::string& path, const std::string& why, Location at) {
  throw Error(
      fmt::format("the tuning file {} {}; it is left as it is, so mend it or name another file",
                  path, why),
      at);
}

/// LLVM's parser recurses, and has no limit of its own.
bool is_too_deep(StringRef text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= most_depth; ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string)
      i += text[i] == '\\';
    else
      depth += StringRef("[{").contains(text[i]) - StringRef("]}").contains(text[i]);
  }
  return depth > most_depth;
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

  if (is_too_deep(text))
    refuse_file(path, fmt::format("is nested more than {} deep", most_depth), at);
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

std::optional<size_t> find_choice(const std::string& path, const Problem& problem, Location at) {
  const json::Object root = read_choices(path, at);
  const json::Value* entry = root.getObject("choices")->get(problem.key);
  if (!entry) return std::nullopt;
  if (const json::Object* fields = entry->getAsObject())
    if (const auto index = fields->getInteger("index");
        index && *index >= 0 && *index < static_cast<int64_t>(problem.candidates.size()))
      return *index;
  refuse_file(path,
              fmt::format("needs an \"index\" from 0 to {} under {}", problem.candidates.size() - 1,
                          problem.key),
              at);
}

void save_choice(const std::string& path, const Problem& problem, size_t index, double seconds,
                 Location at) {
  // The file itself is replaced, so the lock is on its folder.
  std::error_code ignored;
  const std::filesystem::path folder = resolved(path).parent_path();
  std::filesystem::create_directories(folder, ignored);
  const int lock = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  const auto unlock = llvm::make_scope_exit([&] { close(lock); });
  flock(lock, LOCK_EX);

  json::Object root = read_choices(path, at);
  const std::string& candidate = problem.candidates[index];
  (*root.getObject("choices"))[problem.key] =
      json::Object{{"index", static_cast<int64_t>(index)},
                   {"device", problem.device},
                   {"candidate", json::isUTF8(candidate) ? candidate : json::fixUTF8(candidate)},
                   {"microseconds", std::round(seconds * 1e6 * 16) / 16}};
  if (const std::error_code error =
          replace_file(path, llvm::formatv("{0:2}\n", json::Value(std::move(root))).str()))
    throw Error(fmt::format("the tuning file {} cannot be written ({})", path, error.message()),
                at);
}

} // namespace tilejit::runtime
