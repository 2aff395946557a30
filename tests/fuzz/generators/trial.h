// A generated program with its tensors on one device, ready to launch.
#pragma once

#include "tilejit/tilejit.h"

namespace tj = tilejit;

namespace fuzz {

struct Trial {
  struct Output {
    std::string name;
    tj::Tensor whole; ///< contiguous, with the margins that the kernel must leave alone
  };

  tj::Call call;
  std::vector<Output> outputs;
  /// The program as text. It is complete once the call has been traced.
  std::shared_ptr<std::string> listing;
};

/// How the outputs differ; empty if they do not.
std::string difference(const Trial& actual, const Trial& expected, double tolerance = 0);

/// Launches `actual`, and `expected` on the interpreter. Returns the error or the difference.
std::string run_both(const Trial& actual, const Trial& expected);

} // namespace fuzz
