#include "analysis/overlaps.h"

#include <map>

namespace tilejit::codegen {
namespace {

/// Adds the terms of `index` to `terms`, and returns its constant. Where a sum wraps, the element
/// is outside the view, as it would be if it did not; that takes an extent of the sum's own width.
int64_t split_index(const Value* index, DType extent, SmallVector<const void*>& terms) {
  const auto small = [](const Value* x) -> std::optional<int64_t> {
    const auto number = static_cast<int64_t>(x->constant().value_or(INT32_MAX));
    return INT16_MIN < number && number < INT16_MAX ? std::optional(number) : std::nullopt;
  };
  int64_t offset = 0;
  while (index->def && (index->type.dtype == i64 || index->type.dtype == extent)) {
    if (const auto number = small(index)) return offset + *number;
    const Op& op = *index->def;
    if (op.opcode == Opcode::add || op.opcode == Opcode::sub) {
      // A part of a split tile adds a small term of its own.
      if (const auto number = small(op.operands[1]))
        offset += op.opcode == Opcode::add ? *number : -*number;
      else if (op.opcode == Opcode::add && bounds_of(op.operands[1]))
        terms.push_back(op.operands[1]);
      else
        break;
    } else if (op.opcode != Opcode::cast || op.operands[0]->type.dtype != i32) {
      break;
    }
    index = op.operands[0];
  }
  terms.push_back(index);
  return offset;
}

using TapsByPlace = std::map<std::pair<Tap::Family, Dims>, const Op*>;

TapsByPlace taps_of(const MemoryAnalysis& memory) {
  TapsByPlace taps;
  for (const Op* op : memory.accesses)
    if (const std::optional<Tap> tap = Tap::of(*op, memory)) taps[{tap->family, tap->offsets}] = op;
  return taps;
}

/// The tap that lies `shift` steps along `axis` from `place`, or null.
const Op* tap_beside(const TapsByPlace& taps, TapsByPlace::key_type place, int axis, int shift) {
  place.second[axis] += shift;
  const auto found = taps.find(place);
  return found == taps.end() ? nullptr : found->second;
}

} // namespace

std::optional<Tap> Tap::of(const Op& op, const MemoryAnalysis& memory) {
  if (op.opcode != Opcode::tile_load) return std::nullopt;
  const MemoryOp load(op);
  if (!memory.is_read_only(load) || load.mask() || !load.has_scalar_indices()) return std::nullopt;
  Tap tap{{{op.parent, load.partition()}, load.padding()}, {}};
  for (int axis = 0; axis < load.view().rank(); ++axis) {
    tap.offsets.push_back(
        split_index(load.indices()[axis], load.view().extent(axis)->type.dtype, tap.family.first));
    tap.family.first.push_back(nullptr); // ends the axis's terms
  }
  return tap;
}

DenseSet<const Op*> taps_beside_vectors(const MemoryAnalysis& memory) {
  const TapsByPlace taps = taps_of(memory);
  DenseSet<const Op*> found;
  for (const auto& [place, op] : taps) {
    const MemoryOp load(*op);
    const Addressing wide = memory.addressing(load);
    if (wide.vector_bits < 2 || load.window().steps[wide.axis] != 1) continue;
    for (int shift = 1 - (1 << wide.vector_bits); shift < 1 << wide.vector_bits; ++shift)
      if (const Op* beside = tap_beside(taps, place, wide.axis, shift); shift && beside)
        found.insert(beside);
  }
  return found;
}

DenseMap<const Op*, SmallVector<uint32_t>> bits_between_taps(const MemoryAnalysis& memory) {
  const TapsByPlace taps = taps_of(memory);
  DenseMap<const Op*, SmallVector<uint32_t>> found;
  for (const auto& [place, op] : taps) {
    const MemoryOp load(*op);
    const Addressing addressing = memory.addressing(load);
    SmallVector<std::pair<int64_t, uint32_t>> by_step;
    for (int axis = 0; axis < load.view().rank(); ++axis) {
      if (axis == addressing.axis || load.window().steps[axis] != 1 ||
          !(tap_beside(taps, place, axis, -1) || tap_beside(taps, place, axis, 1)))
        continue;
      for (const uint32_t index_bit : addressing.order)
        if (const int64_t step = load.window().offset(axis, index_bit))
          by_step.emplace_back(step, index_bit);
    }
    llvm::sort(by_step);
    for (const uint32_t index_bit : llvm::make_second_range(by_step))
      found[op].push_back(index_bit);
  }
  return found;
}

} // namespace tilejit::codegen
