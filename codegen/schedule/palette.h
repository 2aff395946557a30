// Keeps the variants of a product few while its rows change, as a server's batch does.
//
// For given other sizes, a fixed set of kernels serves any number of rows well. The first few
// launches that do better with yet another get that too.
#pragma once

#include "schedule/tile_model.h"

#include <map>
#include <mutex>

namespace tilejit::codegen {

/// What makes one cut's kernels other than another's.
struct Shade {
  ForAxes<int> extents;
  int paired_axis;
  bool alternates, has_shares, has_many_rounds;

  bool operator==(const Shade&) const = default;
};

class Palette {
public:
  /// Two more kernels combine the partial results of those that have shares.
  static constexpr int most_fixed = 8, most_extra = 2;

  /// For one number of rows, the cycles that each shade takes.
  using Times = std::vector<std::pair<Shade, double>>;
  /// `sample` is asked at most once, for the times of several numbers of rows.
  ArrayRef<Shade> fixed(function_ref<std::vector<Times>()> sample);
  /// Whether `shade` is, or can still become, one of the others.
  bool admits(const Shade& shade);

private:
  std::vector<Shade> fixed_, extra_;
};

/// Those of one kernel. They outlive a variant, since the rows' divisibility is among its facts.
struct Palettes {
  std::mutex mutex;
  std::map<std::vector<int64_t>, Palette> by_other_sizes;
};

} // namespace tilejit::codegen
