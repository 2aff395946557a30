// Choosing among calls that compute the same thing, by timing them.
#pragma once

#include "tilejit/call.h"

#pragma GCC visibility push(default)
namespace tilejit {

struct Trial {
  double seconds = 0;  ///< of one launch
  std::string failure; ///< why the candidate was skipped; empty if it ran
};

struct Tuning {
  Call best;
  std::size_t index;         ///< of `best` among the candidates
  std::vector<Trial> trials; ///< one a candidate; none if the choice came from the file
};

/// `call` with the compiler's tile, with its own, and then with the compiler's runners-up.
std::vector<Call> tile_candidates(const Call& call, int count = 8);

/// Compiles the candidates in parallel, and times them on copies of the tensors that they write.
/// The choice is saved in `file`, if one is named, and is taken from there the next time.
Tuning tune(Device device, const std::vector<Call>& candidates, const std::string& file = "",
            Location at = Location::here());

} // namespace tilejit
#pragma GCC visibility pop
