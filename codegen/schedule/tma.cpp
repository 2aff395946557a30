#include "schedule/tma.h"

namespace tilejit::codegen {
namespace {

constexpr int max_map_rank = 5, max_side_bits = 8;
constexpr int store_box_bytes = 2048;

/// How many of `bits`, from the front, count neighbouring elements along one axis.
int run_length(ArrayRef<uint32_t> bits, const ir::Window& window) {
  int length = 0;
  for (const uint32_t index_bit : bits.take_front(max_side_bits)) {
    if (window.moves[log2_of(index_bit)] !=
        ir::Window::Move{window.moves[log2_of(bits[0])].axis, int64_t{1} << length})
      break;
    ++length;
  }
  return length;
}

std::string why_no_map(const MemoryOp& access, const MemoryAnalysis& memory,
                       const Addressing& addressing) {
  const ir::TensorView view = access.view();
  const int element_bytes = size_of(view.dtype());
  if (!access.has_scalar_indices()) return "TMA cannot gather";
  if (element_bytes << addressing.vector_bits < max_vector_bytes) return addressing.limit;
  if (!(memory.facts.arguments[view.argument()].flags & ArgumentFacts::fits_tensor_map))
    return "TMA needs positive strides, and extents from 1 to 2^30";
  for (int axis = 0; axis < view.rank(); ++axis)
    if (axis != addressing.axis &&
        memory.integers.divisor(view.stride(axis)) * element_bytes < max_vector_bytes)
      return fmt::format("the stride of axis {} is not a multiple of 16 bytes", axis);
  return "";
}

std::string add_slices(const MemoryOp& access, const MemoryAnalysis& memory, TensorMapPlan& map) {
  const std::optional<SmallVector<SliceStart>> starts = slice_starts(access.view());
  if (!starts) return "TMA cannot follow this slice";
  for (const SliceStart& start : *starts) {
    if (access.view().stride(start.axis)->constant() == 1)
      return "TMA cannot follow a slice of the contiguous axis";
    if (memory.may_straddle_start(access, start.axis))
      return "TMA cannot clip a tile that may straddle the start of a slice";
    map.sliced |= 1 << (llvm::find(map.axes, start.axis) - map.axes.begin());
  }
  return count_of(map.axes) + std::popcount<unsigned>(map.sliced) > max_map_rank
             ? "TMA takes at most 5 axes, and a sliced one counts twice"
             : "";
}

/// Nothing orders what TMA writes against other accesses, or against its own next trip. Sums may
/// arrive in any order.
bool needs_no_order(const MemoryOp& write, const MemoryAnalysis& memory, bool is_persistent) {
  const bool is_sum = write.op.opcode == Opcode::atomic;
  const Op* loop = write.op.enclosing_loop();
  if (!is_sum && loop && (!is_persistent || loop->enclosing_loop())) return false;
  return llvm::none_of(memory.accesses, [&](const Op* other) {
    const auto* atomic = std::get_if<ir::Atomic>(&other->attribute);
    if (atomic &&
        (atomic->acquires() || atomic->releases() || atomic->scope == MemoryScope::system))
      return true;
    const Access* plan = other->annotations.find<Access>();
    const bool commutes = is_sum && plan && plan->is_reduction;
    return other != &write.op && !commutes && memory.conflicts(write, MemoryOp(*other));
  });
}

} // namespace

BoxesOrWhyNot plan_boxes(const MemoryOp& access, const MemoryAnalysis& memory,
                         const SharedLayout& layout, int most_bits) {
  const Addressing addressing = memory.addressing(access);
  if (std::string obstacle = why_no_map(access, memory, addressing); !obstacle.empty())
    return {{}, obstacle};
  const int element_bytes = size_of(access.tile().dtype);
  const SmallVector<uint32_t> order = layout.order();
  Boxes boxes{{.argument = access.view().argument(), .swizzle = layout.swizzle}};
  TensorMapPlan& map = boxes.map;
  uint32_t outermost = 0;
  for (ArrayRef<uint32_t> rest = ArrayRef<uint32_t>(order).take_front(most_bits); !rest.empty();) {
    const bool is_swizzled_row = map.axes.empty() && layout.swizzle;
    const int axis = access.window().moves[log2_of(rest[0])].axis,
              length = run_length(
                  is_swizzled_row ? rest.take_front(log2_of(layout.swizzle / element_bytes)) : rest,
                  access.window());
    if (length == 0 || llvm::is_contained(map.axes, axis)) break;
    map.axes.push_back(axis);
    map.box.push_back(1 << length);
    outermost = 0;
    for (const uint32_t index_bit : rest.take_front(length)) outermost |= index_bit;
    boxes.inside |= outermost;
    rest = rest.drop_front(length);
  }
  boxes.between = low_bits(access.tile().bits()) & ~boxes.inside;
  if (map.axes.empty() || map.axes[0] != addressing.axis ||
      map.box[0] * element_bytes < std::max(layout.swizzle, max_vector_bytes) ||
      (boxes.between && element_bytes << std::popcount(boxes.inside) < layout.alignment()))
    return {{}, "the tile is not made of boxes of at least 8 rows of 16 bytes"};
  // The other sides set the pitch in shared memory, and fetch dead elements too.
  for (int axis = 0; axis < access.tile().rank() && map.axes.size() > 1; ++axis)
    if (access.tile().axis_mask(axis) == outermost)
      map.box.back() = static_cast<int>(access.tile().shape[axis]);
  for (int axis = access.view().rank() - 1; axis >= 0; --axis)
    if (!llvm::is_contained(map.axes, axis)) map.axes.push_back(axis);
  map.box.resize(map.axes.size(), 1);
  std::string obstacle = add_slices(access, memory, map);
  return {boxes, obstacle};
}

TmaStore plan_tma_store(const MemoryOp& store, const MemoryAnalysis& memory, const Access& access,
                        bool is_persistent) {
  const Layout& layout = access.layout;
  const Addressing addressing = memory.addressing(store);
  const int element_bytes = size_of(store.tile().dtype);
  const auto refuse = [](std::string why) { return TmaStore{{{}, std::move(why)}}; };
  if (!needs_no_order(store, memory, is_persistent))
    return refuse("TMA keeps no order with other accesses to the tensor, or with fences");
  // A pipelined loop may carry the tile itself.
  int64_t carried = 0;
  if (const Op* loop = store.op.enclosing_loop())
    for (const Value* value : loop->results)
      carried += value->type.is_distributed() ? value->type.size() : 0;
  if (carried > store.tile().size())
    return refuse("TMA needs registers that the loop's accumulators take");
  if (store.mask()) return refuse("TMA takes no mask");
  // It clips in units of 16 bytes, and faults on negative coordinates.
  if (addressing.axis >= 0 && addressing.uniform_length < int64_t{1} << addressing.vector_bits)
    return refuse(
        fmt::format("the extent of axis {} is not a multiple of 16 bytes", addressing.axis));
  if (access.aligned_axes != low_bits(store.view().rank()))
    return refuse("TMA cannot store a tile that may straddle the start of an axis");

  const auto in_warp = [&](ArrayRef<uint32_t> bits) {
    return bits.take_while([&](uint32_t index_bit) {
      return (layout.registers.reach() | layout.lanes().reach()) & store.tile().whole_bits() &
             index_bit;
    });
  };
  const ArrayRef<uint32_t> order = addressing.order;
  const ArrayRef<uint32_t> inner = in_warp(order.take_front(std::min(
                               addressing.contiguous_bits, log2_of(line_bytes / element_bytes)))),
                           outer = in_warp(order.drop_front(addressing.contiguous_bits))
                                       .take_front(log2_of(store_box_bytes / element_bytes) -
                                                   inner.size());
  SharedLayout slot = SharedLayout::swizzled(inner, outer, store.tile().bits(), element_bytes);
  TmaStore plan{plan_boxes(store, memory, slot, count_of(inner) + count_of(outer))};
  if (!plan.obstacle.empty()) return plan;
  if (layout.copies() || layout.lanes().reach() & ~plan.boxes.inside || !plan.boxes.between)
    return refuse("a warp's elements are not whole boxes");
  if (store.tile().has_dead() && 2 * plan.boxes.bytes_each(store.tile().dtype) < store_box_bytes)
    return refuse("the tile's extents leave only small boxes");
  for (int i = 0; i < slot.plain.bits(); ++i)
    if (plan.boxes.between & bit(i)) slot.plain.images[i] = 0;
  plan.slot = slot;
  plan.boxes.map.adds = store.op.opcode == Opcode::atomic;
  return plan;
}

} // namespace tilejit::codegen
