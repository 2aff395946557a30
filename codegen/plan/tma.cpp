// What the tensor memory accelerator can move, and in which boxes.
#include "plan/planning.h"

namespace tilejit::codegen {
namespace {

constexpr int max_map_rank = 5;
constexpr int staging_box_bytes = 2048;

/// The axis along which `bits` count neighbouring elements, or -1.
int axis_counted_by(ArrayRef<uint32_t> bits, const ir::Window& window) {
  if (bits.empty()) return -1;
  const int axis = window.moves[log2_of(bits[0])].axis;
  for (int i = 0; i < count_of(bits); ++i)
    if (window.moves[log2_of(bits[i])] != ir::Window::Move{axis, int64_t{1} << i}) return -1;
  return axis;
}

/// The index bits of one warp, from the front of `candidates`, that count neighbours on an axis.
ArrayRef<uint32_t> run_within_warp(ArrayRef<uint32_t> candidates, const Layout& layout,
                                   const ir::Window& window, int most) {
  const uint32_t own = layout.registers.reach() | layout.lanes().reach();
  ArrayRef<uint32_t> run =
      candidates.take_front(most).take_while([&](uint32_t index_bit) { return own & index_bit; });
  while (!run.empty() && axis_counted_by(run, window) < 0) run = run.drop_back();
  return run;
}

} // namespace

std::string why_not_tma(const MemoryOp& access, const MemoryAnalysis& memory,
                        ArrayRef<uint32_t> inner, ArrayRef<uint32_t> outer) {
  const ir::TensorView view = access.view();
  const int element_bytes = size_of(view.dtype());
  const Addressing addressing = memory.addressing(access);
  const int inner_axis = axis_counted_by(inner, access.window()),
            outer_axis = axis_counted_by(outer, access.window());
  if (element_bytes << addressing.vector_bits < max_vector_bytes) return addressing.limit;
  if (!view.is_whole_argument()) return "TMA cannot follow a slice taken in the kernel";
  if (view.rank() > max_map_rank) return "TMA takes at most 5 axes";
  if (!(memory.facts.arguments[view.argument()].flags & ArgumentFacts::fits_tensor_map))
    return "TMA needs positive strides, and extents from 1 to 2^30";
  if (inner_axis != addressing.axis || outer_axis < 0 || outer_axis == inner_axis ||
      element_bytes << inner.size() < max_vector_bytes || outer.size() < 3)
    return "the tile is not a box of at least 8 rows of 16 bytes";
  for (int axis = 0; axis < view.rank(); ++axis)
    if (axis != inner_axis &&
        memory.integers.divisor(view.stride(axis)) * element_bytes < max_vector_bytes)
      return fmt::format("the stride of axis {} is not a multiple of 16 bytes", axis);
  return "";
}

BoxPlan plan_boxes(const MemoryOp& access, ArrayRef<uint32_t> inner, ArrayRef<uint32_t> outer,
                   Plan& plan) {
  const int element_bytes = size_of(access.tile().dtype);
  inner = inner.take_front(log2_of(line_bytes / element_bytes));
  outer = outer.take_front(8);
  TensorMapPlan map{
      access.view().argument(),
      {axis_counted_by(inner, access.window()), axis_counted_by(outer, access.window())},
      1 << inner.size(),
      1 << outer.size()};
  for (int axis = access.view().rank() - 1; axis >= 0; --axis)
    if (!llvm::is_contained(map.axes, axis)) map.axes.push_back(axis);

  BoxPlan boxes{static_cast<int>(llvm::find(plan.tensor_maps, map) - plan.tensor_maps.begin()), 0,
                map.box_columns * map.box_rows * element_bytes};
  if (boxes.tensor_map == count_of(plan.tensor_maps)) plan.tensor_maps.push_back(map);
  for (const uint32_t index_bit : llvm::concat<const uint32_t>(inner, outer))
    boxes.inside |= index_bit;
  return boxes;
}

void try_tma_store(const MemoryOp& store, const MemoryAnalysis& memory, AccessPlan& access,
                   Plan& plan) {
  const Layout& layout = access.layout;
  const Addressing addressing = memory.addressing(store);
  const int element_bytes = size_of(store.tile().dtype);
  // Nothing orders a TMA store against other accesses, or against its own next trip.
  const Op* loop = store.op.enclosing_loop();
  const bool repeats = loop && (!plan.grid.persistent || loop->enclosing_loop());
  const bool is_alone = llvm::none_of(memory.accesses, [&](const Op* other) {
    return other != &store.op && memory.conflicts(store, MemoryOp(*other));
  });
  if (repeats || !is_alone || store.mask() || !store.has_scalar_indices() || layout.copies() ||
      addressing.axis < 0)
    return;

  const ArrayRef<uint32_t> order = addressing.order;
  const ArrayRef<uint32_t> inner =
      run_within_warp(order, layout, store.window(), log2_of(line_bytes / element_bytes));
  const ArrayRef<uint32_t> outer =
      run_within_warp(order.drop_front(addressing.contiguous_bits), layout, store.window(),
                      log2_of(staging_box_bytes / element_bytes) - count_of(inner));
  std::string obstacle = why_not_tma(store, memory, inner, outer);
  // A TMA store clips in units of 16 bytes, and faults on negative coordinates.
  if (obstacle.empty() && addressing.uniform_length * element_bytes < max_vector_bytes)
    obstacle = fmt::format("the extent of axis {} is not a multiple of 16 bytes", addressing.axis);
  if (!obstacle.empty()) access.limit = obstacle;
  uint32_t inside = 0;
  for (const uint32_t index_bit : llvm::concat<const uint32_t>(inner, outer)) inside |= index_bit;
  if (!obstacle.empty() || layout.lanes().reach() & ~inside ||
      access.aligned_axes != low_bits(store.view().rank()))
    return;

  access.path = Path::tma;
  access.boxes = plan_boxes(store, inner, outer, plan);
  access.staging = SwizzledTile(inner, outer, store.tile().bits(), element_bytes).offsets;
  for (int i = 0; i < access.staging.bits(); ++i)
    if (!(inside & bit(i))) access.staging.images[i] = 0;
  access.staging_slots = 2;
}

} // namespace tilejit::codegen
