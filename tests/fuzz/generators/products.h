// Random loops round `mma`. Their data are small integers, so every sum is exact in any order.
#pragma once

#include "fuzz/generators/trial.h"

#include <set>

namespace fuzz {

struct Recipe {
  std::uint64_t seed;
  /// Choices that take their plainest alternative, to shrink a failure.
  std::set<std::string> plain = {};
  /// The grid's third axis repeats the whole job, each time into outputs of its own. Where there
  /// are several replicas, outputs are left for the caller to fill.
  int replicas = 1;
  bool has_data = true;
};

/// What the generator did. Paths read "choice: alternative".
struct Record {
  std::vector<std::string> fancy; ///< choices that `Recipe::plain` could name
  std::set<std::string> offered, taken;
};

Trial product_trial(const Recipe& recipe, tj::Device on, Record* record = nullptr);

/// Tiles are sized for Hopper, so another target may rightly refuse them.
inline bool is_too_large(const std::string& error) {
  return error.find("bytes of shared memory, but") != std::string::npos &&
         error.find("a block on sm_90 ") == std::string::npos;
}

} // namespace fuzz
