// Random tile programs whose results are exact, so that every device must agree with the
// interpreter.
#pragma once

#include "fuzz/generators/dice.h"
#include "fuzz/generators/trial.h"

#include <set>

namespace fuzz {

/// Each step draws from a seed of its own, so that leaving one out changes the others little.
struct Program {
  explicit Program(uint64_t seed);
  /// Whether it may have math functions, random numbers, and lists and other rare parameters.
  bool uses_library() const { return seed % 4 == 3; }

  uint64_t seed;
  int64_t rows, columns; ///< of the tile that all values broadcast to
  int64_t grid_rows, grid_columns;
  tj::KernelOptions options;
  std::set<int> skipped;
};

/// Tracing the call puts the numbers of the program's steps in `steps`.
Trial general_trial(const Program& program, tj::Device on, std::vector<int>* steps = nullptr);

} // namespace fuzz
