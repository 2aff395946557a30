#pragma once

#include <cstdlib>
#include <string>

namespace tilejit::runtime {

/// The variable's value; empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

} // namespace tilejit::runtime
