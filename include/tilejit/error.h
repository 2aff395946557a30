// How tilejit reports failure.
#pragma once

#include <stdexcept>
#include <string>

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

} // namespace tilejit
#pragma GCC visibility pop
