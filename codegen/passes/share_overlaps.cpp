// The taps of a stencil have a thread ask for many elements more than once. Here it fetches each
// once, in the widest vector that has it.
#include "analysis/overlaps.h"
#include "passes/passes.h"

#include <map>

namespace tilejit::codegen {
namespace {

/// The elements that one aligned instruction fetches.
int width_of(const Op& load) {
  const Access& plan = load.annotations.get<Access>();
  return plan.is_shifted ? 1 : plan.vector;
}

/// One element of a tensor, for each thread.
struct Element {
  const Op* widest = nullptr; ///< of the loads that have it
  /// The latest tile to hold it, and in which register.
  Value* tile = nullptr;
  int place = 0;
};

struct Load {
  Dims offsets;
  SmallVector<Element*> elements; ///< by register
  Value* result = nullptr;        ///< once it has been placed
};

class Overlaps {
public:
  void add(const Op& op, const Tap& tap) {
    const MemoryOp access(op);
    const Layout layout = layout_of(op.result());
    if (!op.annotations.get<Access>().dense_axes.empty() || layout.size() < 2 ||
        layout.size() > Access::most_skipped || layout.registers.reach() & layout.threads.reach())
      return;
    Load& load = loads_[&op];
    load.offsets = tap.offsets;
    std::map<Dims, Element>& by_place = elements_[{tap.family, layout.threads.images}];
    for (int r = 0; r < layout.size(); ++r) {
      // An element must not come from a dead one, so both have the bits that decide that.
      Dims place = {layout.registers(r) & ~access.tile().whole_bits()};
      for (int axis = 0; axis < access.view().rank(); ++axis)
        place.push_back(tap.offsets[axis] * access.window().steps[axis] +
                        access.window().offset(axis, layout.registers(r)));
      Element* element = load.elements.emplace_back(&by_place[place]);
      if (!element->widest || width_of(op) > width_of(*element->widest)) element->widest = &op;
    }
  }

  void visit(Rewriter& b, Op& op) {
    if (!loads_.count(&op)) return;
    if (!loads_[&op].result) place(b, op, op);
    b.replace(op, loads_[&op].result);
  }

private:
  /// Puts `op` where the load `here` stands, after the wider ones that it overlaps.
  void place(Builder& b, const Op& op, const Op& here) {
    Load& load = loads_[&op];
    for (const Element* element : load.elements)
      if (!element->tile && width_of(*element->widest) > width_of(op))
        place(b, *element->widest, here);
    // Its own indices may not be known yet.
    Values indices;
    for (auto [index, from, to] :
         llvm::zip(MemoryOp(here).indices(), loads_[&here].offsets, load.offsets))
      indices.push_back(from == to ? index : b.with_number(Opcode::add, index, to - from));
    ir::ValueMap map;
    Op& copy = b.clone(op, map);
    llvm::copy(indices, copy.operands.begin() + 1);
    load.result = copy.result();
    if (skip_held(copy, load.elements)) {
      Values sources;
      Picks picks;
      for (int r = 0; r < count_of(load.elements); ++r) {
        const Element from =
            load.elements[r]->tile ? *load.elements[r] : Element{{}, load.result, r};
        if (!llvm::is_contained(sources, from.tile)) sources.push_back(from.tile);
        picks.operands.push_back(int(llvm::find(sources, from.tile) - sources.begin()));
        picks.registers.push_back(from.place);
      }
      load.result = b.value(Opcode::pick, copy.result()->type, sources);
      load.result->annotations = copy.result()->annotations;
      load.result->def->annotations.set(picks);
    }
    for (int r = 0; r < count_of(load.elements); ++r)
      load.elements[r]->tile = load.result, load.elements[r]->place = r;
  }

  /// Has a load leave out the vectors that the thread holds. Returns whether there are any.
  static bool skip_held(Op& load, ArrayRef<Element*> elements) {
    Access plan = load.annotations.get<Access>();
    const LinearMap places = register_map(layout_of(load.result()), plan.layout).value();
    uint64_t held = 0;
    for (int r = 0; r < plan.layout.size(); ++r)
      held |= uint64_t{elements[places(r)]->tile != nullptr} << r;
    // A few single elements cost less than cutting vectors.
    if (plan.is_shifted && 2 * std::popcount(held) >= plan.layout.size())
      plan.vector = 1, plan.is_shifted = plan.ragged = false;
    for (int r = 0; r < plan.layout.size() && !plan.is_shifted; r += plan.vector)
      if (const uint64_t vector = uint64_t{low_bits(plan.vector)} << r; (held & vector) == vector)
        plan.skipped |= vector;
    if (!plan.skipped) return false;
    plan.limit = fmt::format("a thread has {} of its {} elements from other loads",
                             std::popcount(plan.skipped), plan.layout.size());
    load.annotations.set(plan);
    return true;
  }

  /// By family and by the threads' layout; then by place.
  std::map<std::pair<Tap::Family, decltype(LinearMap::images)>, std::map<Dims, Element>> elements_;
  DenseMap<const Op*, Load> loads_;
};

} // namespace

void share_overlaps(Function& function, const Facts& facts) {
  const MemoryAnalysis memory(function, facts);
  Overlaps overlaps;
  for (const Op* op : memory.accesses)
    if (const std::optional<Tap> tap = Tap::of(*op, memory)) overlaps.add(*op, *tap);
  ir::rewrite(function, [&](Rewriter& b, Op& op) { overlaps.visit(b, op); });
}

} // namespace tilejit::codegen
