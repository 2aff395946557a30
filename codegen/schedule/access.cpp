#include "schedule/access.h"

namespace tilejit::codegen {
namespace {

ArrayRef<uint32_t> vector_bits(const Addressing& addressing, const Layout& layout) {
  const ArrayRef<uint32_t> allowed =
      ArrayRef<uint32_t>(addressing.order).take_front(addressing.vector_bits);
  const int held = layout.leading_in_registers(allowed);
  return allowed.take_front(addressing.is_shifted && held < addressing.vector_bits ? 0 : held);
}

/// The logarithm of the elements of a sector that one instruction uses.
int sector_use(const Addressing& addressing, const Layout& layout, int element_bytes) {
  const ArrayRef<uint32_t> sector =
      ArrayRef<uint32_t>(addressing.order)
          .take_front(std::min(addressing.contiguous_bits, log2_of(sector_bytes / element_bytes)));
  const ArrayRef<uint32_t> vector = vector_bits(addressing, layout);
  return static_cast<int>(llvm::count_if(sector, [&](uint32_t index_bit) {
    return layout.lanes().reach() & index_bit || llvm::is_contained(vector, index_bit);
  }));
}

} // namespace

bool adds_without_reply(const MemoryOp& atomic, const Uses& uses, const Target& target) {
  return atomic.op.get<ir::Atomic>().kind == ir::Atomic::Kind::add &&
         target.atomic_add_bytes(atomic.tile().dtype) && uses.of(atomic.op.result()).empty();
}

Addressing atomic_addressing(const MemoryOp& atomic, Addressing found, const Uses& uses,
                             const Target& target) {
  const DType dtype = atomic.tile().dtype;
  const auto limit = [&](int64_t length, const char* why) {
    if (log2_of(length) >= found.vector_bits) return;
    found.vector_bits = log2_of(length);
    found.limit = why;
  };
  if (!adds_without_reply(atomic, uses, target))
    limit(1, "atomics go one element at a time, but for the target's sums with no old value");
  else
    limit(target.atomic_add_bytes(dtype) / size_of(dtype), "the target has no wider atomics");
  limit(found.uniform_length, "an edge or the mask may cut a wider atomic");
  return found;
}

Layout preferred_layout(const MemoryOp& access, const Addressing& addressing, int thread_bits,
                        uint32_t crossed) {
  // Shared memory lets each thread take whole rows, or as much of one as it can.
  if (addressing.dense_axis >= 0) {
    const ArrayRef<uint32_t> order = addressing.order,
                             rows = order.drop_front(addressing.contiguous_bits);
    const int within = std::clamp(thread_bits - count_of(rows), 0, addressing.contiguous_bits);
    SmallVector<uint32_t> by_rows(order.begin(), order.end());
    // Lanes take rows that are far apart, which start in different banks.
    std::reverse(by_rows.begin() + addressing.contiguous_bits, by_rows.end());
    std::rotate(by_rows.begin() + within, by_rows.begin() + addressing.contiguous_bits,
                by_rows.end());
    return blocked_layout(by_rows, 0, thread_bits);
  }
  // A small tile is better spread over a warp than packed into a few vectors.
  const int spare = access.op.opcode == Opcode::copy_async
                        ? addressing.vector_bits
                        : std::max(access.tile().bits() - lane_bits, 0);
  const int vector_bits = std::min(addressing.vector_bits, spare),
            sector_bits = log2_of(sector_bytes / size_of(access.tile().dtype));
  // A quarter of a warp follows memory, or less if much of it would be dead, but always a sector.
  int run_bits = std::max(vector_bits + 3, sector_bits);
  if (addressing.axis >= 0 && crossed && access.tile().has_dead())
    for (const int64_t live = live_span(access, addressing.axis);
         run_bits > std::max(sector_bits, vector_bits) &&
         4 * round_up(live, 1 << run_bits) > 5 * live;)
      --run_bits;
  return blocked_layout(addressing.order, vector_bits, thread_bits, crossed,
                        run_bits - vector_bits);
}

bool coalesces_poorly(const Addressing& addressing, const Layout& layout, const Layout& preferred,
                      int element_bytes) {
  if (addressing.dense_axis >= 0) return false;
  const int loss = sector_use(addressing, preferred, element_bytes) -
                   sector_use(addressing, layout, element_bytes);
  // Half a sector is bearable in vectors, whose next instruction asks for the other half.
  return loss > (vector_bits(addressing, layout).empty() ? 0 : 1);
}

bool holds_whole_vectors(const Addressing& addressing, const Layout& layout, int element_bytes) {
  const int bits = log2_of(max_vector_bytes / element_bytes);
  return element_bytes >= 4 && addressing.contiguous_bits > bits &&
         layout.leading_in_registers(ArrayRef<uint32_t>(addressing.order).take_front(bits)) ==
             bits &&
         layout.lanes().reach() & addressing.order[bits];
}

Layout with_whole_vectors(const Addressing& addressing, Layout layout) {
  const ArrayRef<uint32_t> order = addressing.order;
  SmallVector<uint32_t> spare;
  llvm::copy_if(
      llvm::reverse(
          order.take_front(addressing.contiguous_bits).drop_front(addressing.vector_bits)),
      std::back_inserter(spare),
      [&](uint32_t index_bit) { return layout.registers.reach() & index_bit; });
  for (const uint32_t wanted : order.take_front(addressing.vector_bits)) {
    if (layout.registers.reach() & wanted) continue;
    if (spare.empty() || !(layout.lanes().reach() & wanted)) break;
    std::swap(*llvm::find(layout.threads.images, wanted),
              *llvm::find(layout.registers.images, spare.pop_back_val()));
  }
  return layout;
}

Access plan_access(const MemoryOp& access, const MemoryAnalysis& memory,
                   const Addressing& addressing, const Layout& layout) {
  const ArrayRef<uint32_t> vector = vector_bits(addressing, layout);
  Access plan;
  plan.layout = layout.with_first(vector);
  plan.vector = 1 << vector.size();
  plan.ragged = plan.vector > addressing.uniform_length;
  plan.is_shifted = addressing.is_shifted && plan.vector > 1;
  if (addressing.dense_axis >= 0) plan.dense_axes = {addressing.dense_axis, addressing.axis};
  plan.read_only = memory.is_constant(access);
  plan.repeats = memory.writes_again(access);
  for (int axis = 0; axis < access.view().rank(); ++axis)
    if (!memory.may_straddle_start(access, axis)) plan.aligned_axes |= bit(axis);
  plan.limit = count_of(vector) < addressing.vector_bits
                   ? fmt::format("the tile's layout gives a thread {} neighbouring element{}",
                                 plan.vector, plan.vector == 1 ? "" : "s")
                   : addressing.limit;
  return plan;
}

} // namespace tilejit::codegen
