// The tuner's file. Unlike the disk cache it is the user's data: it is never overwritten unless it
// was read whole, and whatever else it holds is kept.
//
//     {"format": "tilejit tuning", "version": 1, "choices": {
//       "<SHA-256 of the device and the candidates>":
//         {"index": 3, "device": "...", "candidate": "...", "microseconds": 12.5}}}
#pragma once

#include "tilejit/error.h"

#include <optional>
#include <vector>

namespace tilejit::runtime {

struct Problem {
  std::string key, device;
  std::vector<std::string> candidates;
};

std::optional<size_t> find_choice(const std::string& path, const Problem& problem, Location at);
/// Adds to what the file holds now, which other processes may have added to.
void save_choice(const std::string& path, const Problem& problem, size_t index, double seconds,
                 Location at);

} // namespace tilejit::runtime
