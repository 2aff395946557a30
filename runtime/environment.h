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

/// 0 if it is not set.
inline int as_sm_in_environment(Location at) {
  const std::string text = environment("TILEJIT_AS_SM");
  int sm = 0;
  if (!text.empty() && StringRef(text).getAsInteger(10, sm))
    fail(at, "TILEJIT_AS_SM is {}, but takes a number such as 75 or 121", in_quotes(text));
  return sm;
}

} // namespace tilejit::runtime
