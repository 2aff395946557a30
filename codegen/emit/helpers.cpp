#include "emit/helpers.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

namespace tilejit::codegen {
namespace {

enum HelperSection { types, instructions, portable };

constexpr std::pair<HelperSection, const char*> sources[] = {
    {
        types,
#include "types.cuh.inc"
    },
    {
        instructions,
#include "ptx.cuh.inc"
    },
    {
        portable,
#include "numbers.cuh.inc"
    },
    {
        portable,
#include "tiles.cuh.inc"
    },
};

bool is_identifier_char(char c) { return llvm::isAlnum(c) || c == '_'; }

/// Those outside comments and string literals.
llvm::StringSet<> identifiers_in(StringRef code) {
  llvm::StringSet<> found;
  while (!code.empty()) {
    size_t length = 1;
    if (code.substr(0, 2) == "//") {
      length = code.find('\n');
    } else if (code.front() == '"') {
      while (length < code.size() && code[length] != '"') length += code[length] == '\\' ? 2 : 1;
      ++length;
    } else if (is_identifier_char(code.front())) {
      length = code.take_while(is_identifier_char).size();
      found.insert(code.take_front(length));
    }
    code = code.substr(length);
  }
  return found;
}

struct Helper {
  HelperSection section;
  std::string text;
  StringRef name;
  llvm::StringSet<> mentions;
};

/// The first thing that `code` declares.
StringRef declared_name(StringRef code) {
  while (code.consume_front("//")) code = code.split('\n').second;
  if (code.consume_front("#define ")) return code.take_while(is_identifier_char);
  if (code.consume_front("template <")) code = code.split('>').second.ltrim();
  if (code.consume_front("DEV ")) return code.split('(').first.rsplit(' ').second;
  if (code.consume_front("struct ") || code.consume_front("using ") ||
      code.consume_front("constexpr bool "))
    return code.take_while(is_identifier_char);
  return code.split('(').second.take_while(is_identifier_char); // a macro that defines it
}

const std::vector<Helper>& all_helpers() {
  static const std::vector<Helper> helpers = [] {
    std::vector<Helper> found;
    for (const auto& [section, source] : sources) {
      SmallVector<StringRef> paragraphs;
      StringRef(source).split(paragraphs, "\n\n");
      for (StringRef code : llvm::drop_begin(paragraphs)) {
        if (code.consume_front("// clang-format ")) code = code.split('\n').second;
        found.push_back(
            {section, code.rtrim().str() + "\n", declared_name(code), identifiers_in(code)});
      }
    }
    return found;
  }();
  return helpers;
}

} // namespace

std::string helpers_for(StringRef code, StringRef generated) {
  llvm::StringSet<> needed = identifiers_in((code + generated).str());
  // A helper only uses those before it, so one pass from the back finds them all.
  std::string text[3];
  for (const Helper& helper : llvm::reverse(all_helpers())) {
    if (!needed.contains(helper.name)) continue;
    for (const auto& mention : helper.mentions) needed.insert(mention.getKey());
    text[helper.section].insert(0, helper.text);
  }
  return fmt::format("{}\n#ifndef TILEJIT_HOST\n{}{}#endif\n\n{}", text[types], text[instructions],
                     generated.str(), text[portable]);
}

} // namespace tilejit::codegen
