#pragma once

#include "support.h"

#include <cstdlib>

namespace tilejit::runtime {

/// The variable's value; empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// A variable that is "on", "off" or not set.
inline std::optional<bool> switch_in_environment(const char* name) {
  const std::string value = environment(name);
  if (value.empty()) return std::nullopt;
  if (value != "on" && value != "off")
    fail({}, "{} is {}, but takes on or off", name, in_quotes(value));
  return value == "on";
}

} // namespace tilejit::runtime
