// The loads of a stencil or a filter are one window at several offsets.
#pragma once

#include "analysis/addressing.h"

namespace tilejit::codegen {

struct Tap {
  /// Loads that agree on these lie a constant distance apart, and pad alike: their block, their
  /// partition, the terms of their indices that are no constants, and their padding.
  using Family = std::pair<SmallVector<const void*>, ir::Bits>;
  Family family;
  Dims offsets; ///< the constant terms

  /// Empty unless `op` loads a window, with no mask, from memory that is never written.
  static std::optional<Tap> of(const Op& op, const MemoryAnalysis& memory);
};

/// The loads that are misaligned by less than a vector from a tap with wider ones.
DenseSet<const Op*> taps_beside_vectors(const MemoryAnalysis& memory);

/// For each tap with another in the next row or plane, the index bits that count those, shortest
/// step first. A thread that holds them in its registers finds the same elements in both.
DenseMap<const Op*, SmallVector<uint32_t>> bits_between_taps(const MemoryAnalysis& memory);

} // namespace tilejit::codegen
