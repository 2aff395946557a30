#include "dumps.h"

#include "disk_cache.h"
#include "environment.h"
#include "files.h"
#include "reporting.h"

namespace tilejit::runtime {
namespace {

struct Dump {
  const char* word;
  const char* extension;
  std::string (*text)(Variant&, const Launch&);
};

constexpr Dump kinds[] = {
    {"ir", "tileir", [](Variant& v, const Launch&) { return v.ir(); }},
    {"passes", "passes.tileir", [](Variant& v, const Launch&) { return v.passes(); }},
    {"cuda", "cu", [](Variant& v, const Launch&) { return v.lowered().cuda; }},
    {"ptx", "ptx", [](Variant& v, const Launch&) { return v.binary().ptx; }},
    {"report", "txt",
     [](Variant& v, const Launch& launch) {
       return make_report(v, samples_of(launch), launch.at).text();
     }},
};

std::vector<std::string> words_of(const char* variable) {
  const std::string value = environment(variable);
  SmallVector<StringRef> parts;
  StringRef(value).split(parts, ',');
  std::vector<std::string> words;
  for (const StringRef part : parts)
    if (!part.trim().empty()) words.push_back(part.trim().lower());
  return words;
}

/// What the interpreter can run is still run when its CUDA cannot be made.
std::string text_or_reason(const Dump& kind, Variant& variant, const Launch& launch) {
  try {
    return kind.text(variant, launch);
  } catch (const Error& error) {
    return fmt::format("// no {}: {}\n", kind.word, error.what());
  }
}

void write_file(const std::filesystem::path& path, const std::string& text, Location at) {
  if (const std::error_code error = replace_file(path, text))
    fail(at, "cannot write {} ({}); check TILEJIT_DUMP_DIR", path.string(), error.message());
}

} // namespace

void dump(Variant& variant, const Launch& launch, function_ref<bool(const std::string&)> is_new) {
  const std::vector<std::string> wanted = words_of("TILEJIT_DUMP");
  const bool logs_ir = llvm::is_contained(words_of("CUDA_TILE_LOGS"), "cutileir");
  if (wanted.empty() && !logs_ir) return;
  for (const std::string& word : wanted)
    if (llvm::none_of(kinds, [&](const Dump& kind) { return word == kind.word; }))
      fail({}, "TILEJIT_DUMP has {}, but takes a list of ir, passes, cuda, ptx and report",
           in_quotes(word));

  const std::string fingerprint =
      digest(variant.ir() + text_or_reason(kinds[2], variant, launch)).substr(0, 12);
  if (!is_new(fingerprint)) return;
  const std::filesystem::path folder = environment("TILEJIT_DUMP_DIR");
  if (logs_ir && !(folder.empty() && llvm::is_contained(wanted, "ir")))
    std::fputs(variant.ir().c_str(), stderr);
  for (const Dump& kind : kinds) {
    if (!llvm::is_contained(wanted, kind.word)) continue;
    const std::string text = text_or_reason(kind, variant, launch);
    if (folder.empty())
      std::fputs(text.c_str(), stderr);
    else
      write_file(folder / fmt::format("{}-{}.{}", identifier_from(launch.kernel), fingerprint,
                                      kind.extension),
                 text, launch.at);
  }
}

} // namespace tilejit::runtime
