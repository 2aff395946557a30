// The tuner's file. Unlike the disk cache it is the user's data: it is never overwritten unless it
// was read whole, and whatever else it holds is kept.
//
//     {"format": "tilejit tuning", "version": 1, "choices": {
//       "<SHA-256 of the device and the candidates>":
//         {"index": 3, "device": "...", "candidate": "...", "microseconds": 12.5}}}
#pragma once

#include "tilejit/call.h"

#include <optional>

namespace tilejit::runtime {

/// Every kernel's name, options, grid, constants and kinds of tensor. Keys are made of this, so a
/// change to the text needs a new version of the format.
std::string describe_candidate(const Call& call);

class Choices {
public:
  Choices(std::string path, Device device, const std::vector<Call>& candidates, Location at);

  std::optional<size_t> find() const;
  /// Adds to what the file holds now, which other processes may have added to.
  void save(size_t index, double seconds) const;

private:
  std::string path_, device_, key_;
  std::vector<std::string> candidates_;
  Location at_;
};

} // namespace tilejit::runtime
