// Spreads a tile over several CUDA blocks by taking some index bits out of every tile that has
// them. Each block gets the values of those bits from its part number.
//
// Legal for bit classes that no op crosses, or that only reductions cross, which then finish across
// a cluster. The caller also sees to it that each element of written memory stays with one part.
#include "analysis/bit_classes.h"
#include "passes/passes.h"

#include <numeric>

namespace tilejit::codegen {
namespace {

/// An index bit that is taken out, and the bit of the part number that stands for it.
struct Removed {
  int index_bit, part_bit;
};

uint32_t mask_of(ArrayRef<Removed> removed) {
  uint32_t mask = 0;
  for (const Removed& one : removed) mask |= bit(one.index_bit);
  return mask;
}

template <class List> void erase_bits(List& list, uint32_t mask) {
  for (int i = count_of(list) - 1; i >= 0; --i)
    if (mask & bit(i)) list.erase(list.begin() + i);
}

/// Whether parts would differ in how many elements along `axis` are live.
bool is_uneven(const Type& type, int axis, uint32_t mask) {
  return mask & type.axis_mask(axis) & ~type.whole_bits();
}

Dims shape_without(const Type& type, uint32_t mask) {
  Dims shape = type.shape;
  for (int axis = 0; axis < type.rank(); ++axis)
    shape[axis] = (is_uneven(type, axis, mask) ? padded(shape[axis]) : shape[axis]) >>
                  std::popcount(mask & type.axis_mask(axis));
  return shape;
}

class Splitter {
public:
  Splitter(Function& function, const BitClasses& classes, ArrayRef<int> parts)
      : all_parts_(low_bits(count_of(parts))) {
    const auto removed = [&](const auto& node, int bits) {
      SmallVector<Removed> list;
      for (int i = 0; i < bits; ++i)
        if (const auto* found = llvm::find(parts, classes.of(node, i)); found != parts.end())
          list.push_back({i, static_cast<int>(found - parts.begin())});
      return list;
    };
    const auto shrink = [&](ArrayRef<Value*> values) {
      for (Value* value : values)
        if (value->type.is_distributed())
          value->type.shape =
              shape_without(value->type, mask_of(removed(value, value->type.bits())));
    };
    ir::walk(*function.body, [&](Op& op) { removed_[&op] = removed(op, working_bits(op)); });
    ir::walk(*function.body, [&](Op& op) {
      shrink(op.results);
      for (const Block* region : op.regions) shrink(region->arguments);
    });
    ir::rewrite(function, [&](Rewriter& b, Op& op) { visit(b, op); });
  }

private:
  static Value* part(Builder& b) {
    return b.value(Opcode::block_id, {i32}, {}, ir::GridAxis{GridPlan::part_axis});
  }

  /// The sum of `weight` over the removed bits that are set in this part.
  static Value* offset(Builder& b, DType dtype, ArrayRef<Removed> removed,
                       function_ref<int64_t(int)> weight) {
    Value* sum = b.integer(dtype, 0);
    while (!removed.empty()) {
      const Removed first = removed.front();
      int run = 1;
      while (run < count_of(removed) && removed[run].part_bit == first.part_bit + run &&
             weight(removed[run].index_bit) == weight(first.index_bit) << run)
        ++run;
      Value* field = b.with_number(
          Opcode::bit_and, b.with_number(Opcode::shr, part(b), first.part_bit), low_bits(run));
      sum = b.binary(Opcode::add, sum,
                     b.with_number(Opcode::mul, b.cast(field, dtype), weight(first.index_bit)));
      removed = removed.drop_front(run);
    }
    return sum;
  }

  void visit(Rewriter& b, Op& op) {
    const SmallVector<Removed> removed = removed_.lookup(&op);
    if (MemoryOp::matches(op)) return visit_access(b, op, removed);
    const LinearMap remaining = LinearMap::dropping(31, mask_of(removed));
    if (op.opcode == Opcode::iota && !removed.empty()) {
      ir::Weights weights = op.get<ir::Weights>();
      Value* start =
          offset(b, op.result()->type.dtype, removed, [&](int i) { return weights.of_bit[i]; });
      erase_bits(weights.of_bit, mask_of(removed));
      b.replace(
          op, b.binary(Opcode::add, b.value(Opcode::iota, op.result()->type, {}, weights), start));
    }
    if (op.annotations.has<FindsPosition>()) {
      FindsPosition finds = op.annotations.get<FindsPosition>();
      erase_bits(finds.weights, mask_of(removed));
      op.annotations.set(finds);
    }
    if (auto* bits = std::get_if<ir::IndexBits>(&op.attribute)) {
      const bool crosses = bits->mask & mask_of(removed);
      bits->mask = remaining(bits->mask);
      if (crosses) finish_across_cluster(b, op);
    }
  }

  static void finish_across_cluster(Builder& b, Op& op) {
    ir::ValueMap map;
    const Op& local = b.clone(op, map);
    op.opcode = Opcode::cluster_reduce;
    op.operands.assign(local.results.begin(), local.results.end());
    op.attribute = {};
  }

  void visit_access(Builder& b, Op& op, ArrayRef<Removed> removed) const {
    const MemoryOp access(op);
    for (int axis = 0; axis < access.tile().rank(); ++axis)
      if (is_uneven(access.tile(), axis, mask_of(removed)))
        add_mask(b, op, is_live(b, access.tile(), axis, removed));
    ir::Window window = access.window();
    for (int axis = 0; axis < access.view().rank(); ++axis) {
      const auto distance = [&](int i) { return window.offset(axis, bit(i)); };
      int64_t step = window.steps[axis];
      for (const Removed& one : removed) step = std::gcd(step, distance(one.index_bit));
      if (window.offset(axis, mask_of(removed)) == 0) continue;
      Value*& index = op.operands[1 + axis];
      if (index->type.dtype == i64) {
        const int64_t farthest = int64_t{1} << (60 - log2_of(window.steps[axis]));
        index = b.with_number(Opcode::max, b.with_number(Opcode::min, index, farthest), -farthest);
      }
      index = b.binary(Opcode::add,
                       b.with_number(Opcode::mul, b.cast(index, i64), window.steps[axis] / step),
                       offset(b, i64, removed, [&](int i) { return distance(i) / step; }));
      window.steps[axis] = step;
    }
    erase_bits(window.moves, mask_of(removed));
    op.operands[0] =
        b.partition(access.view().value(), shape_without(access.tile(), mask_of(removed)), window);

    // Parts that differ only in bits that a write lacks would repeat it.
    uint32_t repeats = all_parts_;
    for (const Removed& one : removed) repeats &= ~bit(one.part_bit);
    if (!access.writes() || !repeats) return;
    add_mask(b, op, b.with_number(Opcode::eq, b.with_number(Opcode::bit_and, part(b), repeats), 0));
  }

  /// Which of this part's elements were live along `axis` of the whole tile.
  static Value* is_live(Builder& b, const Type& whole, int axis, ArrayRef<Removed> removed) {
    // Bits that have no say are left out, so that vectors stay whole.
    const auto weight = [&](int i) { return whole.coordinate(bit(i) & ~whole.whole_bits(), axis); };
    ir::Weights weights;
    for (int i = 0; i < whole.bits(); ++i)
      if (!(mask_of(removed) & bit(i))) weights.of_bit.push_back(weight(i));
    Value* own = b.value(Opcode::iota, {i32, shape_without(whole, mask_of(removed))}, {}, weights);
    return b.with_number(Opcode::lt, b.binary(Opcode::add, own, offset(b, i32, removed, weight)),
                         whole.shape[axis]);
  }

  uint32_t all_parts_;
  DenseMap<const Op*, SmallVector<Removed>> removed_;
};

} // namespace

void split(Function& function, const BitClasses& classes, ArrayRef<int> parts) {
  const Splitter splitter(function, classes, parts);
}

} // namespace tilejit::codegen
