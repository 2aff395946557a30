// Notices: what the user should know about a program that is legal, and runs.
#pragma once

#include "support.h"

namespace tilejit {

/// docs/language.md lists them, under these names.
enum class Notice : std::uint8_t {
  fit,      ///< a kernel runs on the interpreter, but would fit no GPU
  product,  ///< an mma leaves the tensor cores
  range,    ///< a number may not fit its type
  region,   ///< host state changes in a body that is traced once
  unroll,   ///< a long native loop
  variants, ///< one kernel has been compiled dozens of times
};

void give_notice(Location at, Notice kind, fmt::string_view format, fmt::format_args args);

/// Prints "file:line: notice: ..." on stderr, once for each line and kind. The text names the cure.
/// Throws an Error instead, every time, if the user has asked for that.
template <class... Args>
void notice(Location at, Notice kind, fmt::format_string<Args...> format, Args&&... args) {
  give_notice(at, kind, format, fmt::make_format_args(args...));
}

/// False if the user has silenced `kind`, so that a costly check can be left out.
bool wants_notice(Notice kind);

} // namespace tilejit
