#include "export/c_files.h"

#include "files.h"

#include <llvm/ADT/StringExtras.h>

namespace tilejit::runtime {

void check_c_name(StringRef name, Location at) {
  constexpr StringRef taken =
      " alignas alignof asm auto bool break case catch char class const constexpr continue default "
      "delete do double else enum extern false float for goto if inline int long main namespace "
      "new operator private public register restrict return short signed sizeof static struct "
      "switch template this throw true try typedef typeof union unsigned using void volatile "
      "while ";
  const auto is_letter = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (name.empty() || !llvm::isAlpha(name[0]) || !llvm::all_of(name, is_letter))
    fail(at, "{} cannot name a C function; use letters, digits and underscores", in_quotes(name));
  if (taken.contains(" " + name.str() + " ") || name.take_front(3).lower() == "tj_")
    fail(at, "the name {} is taken in C or in the launcher; choose another", in_quotes(name));
}

void write_exported(const std::string& folder, const std::string& file, StringRef text,
                    Location at) {
  const std::string path = std::filesystem::path(folder) / file;
  if (const std::error_code error = replace_file(path, text))
    fail(at, "cannot write {} ({})", in_quotes(path), error.message());
}

} // namespace tilejit::runtime
