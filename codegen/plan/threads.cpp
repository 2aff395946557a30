#include "plan/regroup.h"

namespace tilejit::codegen {
namespace {

constexpr int warpgroup = 128;

/// Two 16-byte accesses a thread keep memory busy, or eight narrow ones; more elements a thread
/// make reductions cheaper.
int64_t threads_for_streaming(const Function& function, const Plan& plan) {
  const int64_t elements = largest_tile(function);
  const MemoryAnalysis memory(function, plan.facts);
  int64_t vector = 4, actual = 4;
  if (const SmallVector<const Op*> major = major_accesses(memory); !major.empty()) {
    const MemoryOp access(*major[0]);
    vector = max_vector_bytes / size_of(access.tile().dtype);
    actual = int64_t{1} << memory.addressing(access).vector_bits;
  }
  const bool combines =
      ir::contains_op(*function.body, [](const Op& op) { return op.has_combiner(); });
  int64_t each = std::min(2 * vector, 8 * actual);
  // Blocks that wait for a cluster need more of their kind on the SM to fill the gaps.
  if (combines && elements >= 4096 && actual > 1)
    each = plan.grid.cluster > 1 && elements == most_block_elements ? 64 : 32;
  const int64_t fewest = std::clamp<int64_t>(elements / vector, warp_size, warpgroup);
  return std::clamp<int64_t>(elements / each, fewest, elements > 16384 ? 1024 : 512);
}

int64_t threads_for(const MmaShape& shape, bool whole_rows, const Target& target) {
  const int64_t size = shape.accumulator.size(), rows = shape.accumulator.shape.end()[-2];
  const bool widens = target.emulates_mma_sync(shape.a.dtype);
  switch (shape.engine) {
  case Engine::wgmma:
    return rows > 64 || (size >= 16384 && !whole_rows) ? 2 * warpgroup : warpgroup;
  case Engine::mma_sync:
    if (whole_rows) return std::clamp<int64_t>(rows * 2, warp_size, 2 * warpgroup);
    return std::clamp<int64_t>(size / (widens ? 64 : 128), std::min<int64_t>(size / 4, warpgroup),
                               2 * warpgroup);
  default:
    return std::clamp<int64_t>(size / 32, std::clamp<int64_t>(size / 4, warp_size, warpgroup),
                               size > max_accumulator ? 4 * warpgroup : 2 * warpgroup);
  }
}

void choose_producer(Plan& plan) {
  if (plan.rings.empty()) return;
  const bool all_tma =
      llvm::all_of(plan.rings, [](const Ring& ring) { return ring.fill.path == Path::tma; });
  // Three warpgroups start with 168 registers a thread, which two large accumulators outgrow.
  const bool trades =
      plan.target.has_wgmma() && plan.threads == 2 * warpgroup && plan.is_register_bound;
  plan.producer_threads = all_tma && !trades ? warp_size : warpgroup;
  if (trades) {
    plan.producer_registers = all_tma ? 40 : 56;
    plan.consumer_registers = all_tma ? 232 : 224;
  }
}

} // namespace

int64_t largest_tile(const Function& function) {
  int64_t largest = 1;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::tile_store) largest = std::max(largest, MemoryOp(op).tile().size());
    for (const Value* result : op.results)
      if (result->type.is_distributed()) largest = std::max(largest, result->type.size());
  });
  return largest;
}

void choose_threads(const Function& function, Plan& plan) {
  // A product that feeds the next as A stays in registers, so each warp needs its rows whole.
  const bool whole_rows = ir::contains_op(*function.body, [](const Op& op) {
    return op.opcode == Opcode::mma && op.operands[0]->type.is_distributed();
  });
  int64_t threads = plan.mmas.empty() ? threads_for_streaming(function, plan) : 0;
  for (const MmaPlan& mma : llvm::make_second_range(plan.mmas))
    threads = std::max(threads, threads_for(mma.shape, whole_rows, plan.target));
  plan.threads = plan.options.warps ? plan.options.warps * warp_size : static_cast<int>(threads);
  for (MmaPlan& mma : llvm::make_second_range(plan.mmas))
    mma.layouts = mma_layouts(mma.shape, plan.thread_bits(), whole_rows);
  int accumulators = 0;
  for (const MmaPlan& mma : llvm::make_second_range(plan.mmas))
    accumulators += mma.layouts.accumulator.size();
  plan.is_register_bound = accumulators > 64;
  choose_producer(plan);
}

} // namespace tilejit::codegen
