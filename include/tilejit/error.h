// How tilejit reports failure, and what only looks like a mistake.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace tilejit {

/// A place in the user's source. As a default argument, `here()` names the call site.
struct Location {
  const char* file = nullptr;
  int line = 0;

  static constexpr Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

/// Every failure. `what()` starts with "file:line: " when a line of the user's is to blame.
class Error : public std::runtime_error {
public:
  explicit Error(const std::string& message, Location at = {});
  Location location() const { return at_; }

private:
  Location at_;
};

/// What becomes of notices, written as for TILEJIT_NOTICES, which it overrides: "off", "error", or
/// "error,variants=off". An empty string undoes an earlier call.
void set_notices(std::string_view settings);

} // namespace tilejit
#pragma GCC visibility pop
