// The words, numbers and strings of the IR's text.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

/// Spaces are skipped; line ends are not.
class Scanner {
public:
  explicit Scanner(StringRef text) : text_(text), rest_(text) {}

  bool sees(StringRef token);
  bool accept(StringRef token);
  void require(StringRef token);
  bool at_end() { return rest_.trim().empty(); }

  StringRef word();
  /// The position of the next word among `words`.
  int one_of(ArrayRef<StringRef> words);
  int64_t integer();
  /// "[4, 8]"
  Dims integers();
  /// The inverse of `number_text`.
  Bits number(DType dtype);
  /// The inverse of `in_quotes`.
  std::string string();
  Type type();
  /// Passes the end of the line and any blank ones. Returns the comment there.
  StringRef end_line();

  /// Calls `item` for each of a list that `close` ends.
  void list(StringRef close, function_ref<void()> item);
  [[noreturn]] void reject(const std::string& why) const;

private:
  DType dtype();

  StringRef text_, rest_;
};

} // namespace tilejit::ir
