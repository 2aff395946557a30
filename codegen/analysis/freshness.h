// Which tiles a loop makes anew on each trip, in every element. What is only computed from tiles
// outside it, the assembler may hoist; and so it may one half of a `cat`.
#pragma once

#include "analysis/positions.h"

namespace tilejit::codegen {

class Freshness {
public:
  /// New data comes from products, carried tiles and the ops in `sources`.
  Freshness(const Block& body, const Positions& positions, const DenseSet<const Op*>& sources);

  /// But for elements that are constants. With no loop, whether it comes from any new data.
  bool is_made_anew(const Value* tile, const Op* loop) const;

private:
  static constexpr int never = -1, only_constants = INT_MAX;
  struct Origin {
    /// Each element that is no constant needs data from this position or a later one.
    int since = never;
    bool has_constants = false;
    bool is_static = false; ///< made of constants and `iota` alone
  };
  void add(const Block& block, const DenseSet<const Op*>& sources);
  Origin combined(ArrayRef<Value*> operands) const;
  Origin origin_of(const Op& op, int result) const;

  const Positions& positions_;
  DenseMap<const Value*, Origin> origins_;
};

} // namespace tilejit::codegen
