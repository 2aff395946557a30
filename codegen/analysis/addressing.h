// How a load or store meets memory: what is contiguous, what is aligned, and what may collide.
#pragma once

#include "analysis/integers.h"
#include "facts.h"

namespace tilejit::codegen {

/// A rough distance in memory, good only for sorting: the axis by its stride, then elements on it.
using Distance = std::pair<int, int64_t>;

struct Addressing {
  /// The tile's index bits, nearest in memory first.
  SmallVector<uint32_t> order;
  /// How many of them, from the front, count neighbouring elements.
  int contiguous_bits = 0;
  /// How many of those one aligned access can cover.
  int vector_bits = 0;
  /// The axis of the view that they run along, or -1.
  int axis = -1;
  /// A vector this long lies wholly inside or wholly outside the tensor and the mask.
  int64_t uniform_length = 1;
  /// Whether each vector is cut out of the two aligned ones around it.
  bool is_shifted = false;
  /// If the tile is many short rows that probably lie end to end, the axis that counts them; else
  /// -1.
  int dense_axis = -1;
  /// Why `vector_bits` falls short of 16 bytes.
  std::string limit;
};

class MemoryAnalysis {
public:
  MemoryAnalysis(const Function& function, const Facts& facts);

  Addressing addressing(const MemoryOp& access) const;
  /// The same, but rows of narrow elements that an odd stride misaligns get vectors too.
  Addressing widened(const MemoryOp& access) const;
  Distance distance(const MemoryOp& access, int axis, int64_t elements) const;
  /// A power of two that divides the coordinate of the tile's first element along `axis`.
  int64_t origin_divisor(const MemoryOp& access, int axis) const;

  /// Whether the tile may lie on both sides of coordinate 0.
  bool may_straddle_start(const MemoryOp& access, int axis) const;
  /// Whether nothing in the kernel writes to the memory that `access` reads.
  bool is_read_only(const MemoryOp& access) const;
  /// Whether nor does any kernel that runs beside it, so that a load need not be coherent.
  bool is_constant(const MemoryOp& access) const {
    return is_read_only(access) && !facts.may_be_unfinished(access.view().argument());
  }
  /// Whether it writes at the indices of an earlier write, or of its own on the trip before.
  bool writes_again(const MemoryOp& access) const;
  /// Whether the two may touch one element, and at least one of them writes.
  bool conflicts(const MemoryOp& a, const MemoryOp& b) const;
  /// Whether an element that both touch has the same index in both tiles.
  bool agree_on_places(const MemoryOp& a, const MemoryOp& b) const;

  const Facts& facts;
  const IntegerFacts integers;
  /// Every load, store and atomic, in program order.
  std::vector<const Op*> accesses;

private:
  void limit_vector(const MemoryOp& access, Addressing& found) const;
  int dense_axis(const MemoryOp& access, const Addressing& found) const;
  bool is_on_tile_grid(const MemoryOp& access) const;

  bool multiplies_;
  uint64_t written_ = 0;
  DenseSet<const Op*> second_writes_;
};

/// If the mask lets just the first n places along `axis` through, n; else null.
Value* mask_bound(const MemoryOp& access, int axis);
/// How far along `axis` of its view the live part of a tile reaches.
int64_t live_span(const MemoryOp& access, int axis);

/// Where a view that was sliced in the kernel starts in its argument: a sum of these terms. Empty
/// if that cannot be told.
struct SliceStart {
  int axis;
  Value* elements;
};
std::optional<SmallVector<SliceStart>> slice_starts(const ir::TensorView& view);

/// Whether blocks may wait on each other, which takes an atomic in a while loop.
bool blocks_may_wait(const Function& function);

} // namespace tilejit::codegen
