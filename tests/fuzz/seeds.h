// Which seeds a test runs.
#pragma once

#include "support/testing.h"

namespace fuzz {

/// The first `count`, unless TILEJIT_FUZZ=first:count names others.
inline std::vector<uint64_t> seeds(uint64_t count) {
  uint64_t first = 0;
  if (const char* text = std::getenv("TILEJIT_FUZZ")) {
    char* colon = nullptr;
    first = std::strtoull(text, &colon, 10);
    count = *colon == ':' ? std::strtoull(colon + 1, nullptr, 10) : 0;
    REQUIRE_MESSAGE(count > 0, "TILEJIT_FUZZ takes first:count");
  }
  std::vector<uint64_t> all(count);
  for (uint64_t& seed : all) seed = first++;
  return all;
}

} // namespace fuzz
