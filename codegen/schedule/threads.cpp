#include "schedule/regroup.h"
#include "schedule/steps.h"

namespace tilejit::codegen {
namespace {

/// Two 16-byte accesses a thread keep memory busy, or eight narrow ones; more elements a thread
/// make reductions cheaper.
int64_t threads_for_streaming(const Survey& survey, const GridPlan& grid) {
  const int64_t elements = largest_tile(*survey.function.body);
  int64_t vector = 4, actual = 4, smallest = elements;
  DenseSet<int> streams;
  bool has_dead = false, has_many_dead = false;
  if (const SmallVector<const Op*> major = major_accesses(survey.memory); !major.empty()) {
    const MemoryOp access(*major[0]);
    // Rows that are only reduced need no registers beyond their own.
    if (survey.memory.addressing(access).dense_axis >= 0)
      return std::clamp<int64_t>(elements / (major.size() == 1 ? 64 : 32), warp_size, 512);
    has_dead = access.tile().has_dead();
    has_many_dead = 5 * access.tile().live_size() < 4 * access.tile().size();
    vector = max_vector_bytes / size_of(access.tile().dtype);
    actual = int64_t{1} << survey.memory.addressing(access).vector_bits;
    for (const Op* op : major)
      if (op->opcode == Opcode::tile_load && MemoryOp(*op).tile().bytes() == access.tile().bytes())
        streams.insert(MemoryOp(*op).view().argument());
    smallest = MemoryOp(*major.back()).tile().size();
  }
  int exchanges = 0;
  ir::walk(*survey.function.body, [&](const Op& op) {
    exchanges +=
        op.has_combiner() || op.opcode == Opcode::sort_step || op.opcode == Opcode::histogram;
  });
  const bool combines = exchanges > 0;
  // In a network, each further bit in registers saves many steps their trip between threads.
  constexpr int many = 32;
  if (exchanges >= many && elements <= 4096) return std::max<int64_t>(elements / 32, warp_size);
  // Many streams of narrow floats keep memory busy as it is, and take many registers once widened.
  int64_t each = std::min(vector > 4 && streams.size() >= 4 ? vector : 2 * vector, 8 * actual);
  // No thread should be left out of a major access.
  if (!combines && actual > 1) each = std::max(each, actual * elements / smallest);
  if (combines && elements >= 4096 && actual > 1) each = 32;
  // Blocks that wait for a cluster need more of their kind on the SM to fill the gaps.
  if (combines && grid.cluster > 1 && elements >= (actual > 1 ? most_block_elements : 8192))
    each = 64;
  const int64_t most = elements > 32768 ? 1024 : 512;
  // Dead elements cost nothing only in registers, so each thread gets several vectors.
  if (has_dead && combines)
    return std::clamp<int64_t>(elements / (actual > 1 || has_many_dead || each == 64 ? 64 : 32),
                               warp_size, most);
  const int64_t fewest = std::clamp<int64_t>(elements / vector, warp_size, warpgroup_size);
  return std::clamp<int64_t>(elements / each, fewest, most);
}

int64_t threads_for(const ProductShape& shape, Engine engine, bool whole_rows,
                    const Target& target) {
  constexpr int64_t warp = warp_size, group = warpgroup_size;
  int64_t size = shape.batches() * shape.m() * shape.n();
  if (engine == Engine::fma)
    return std::clamp(size / 32, std::clamp(size / 4, warp, group),
                      size > max_accumulator ? 4 * group : 2 * group);
  if (engine == Engine::wgmma)
    return shape.m() > 64 || (size >= 16384 && !whole_rows && shape.live_n == shape.n()) ? 2 * group
                                                                                         : group;
  const int64_t rows = shape.batches() * std::max<int64_t>(shape.m(), 16);
  if (whole_rows) return std::clamp(rows * 2, warp, 2 * group);
  size = rows * std::max<int64_t>(shape.n(), 8);
  return std::clamp(size / (target.emulates_mma_sync(shape.dtype) || shape.dtype == f64 ? 64 : 128),
                    std::min(size / 4, group), 2 * group);
}

/// Whether a product takes another's result from registers, for which each warp needs its rows
/// whole.
bool chains_in_registers(const Survey& survey, const Schedule& schedule) {
  Values results;
  for (const Op* op : survey.products) results.push_back(op->result());
  const DenseSet<const Value*> chained = survey.uses.dependents(results);
  return llvm::any_of(schedule.products, [&](const auto& entry) {
    const int left = entry.second.product.exchanged;
    return entry.second.operands[left].place == Operand::Place::registers &&
           chained.contains(entry.first->operands[left]);
  });
}

/// A warp will do for TMA and a few vectors. What passes through registers needs many of them.
int producer_threads(const Schedule& schedule) {
  int threads = schedule.fills.empty() ? 0 : warp_size;
  for (const Fill& fill : schedule.fills) {
    int copied = 0, stored = 0;
    for (const Copy& copy : fill.copies)
      (copy.engine == CopyEngine::stores ? stored : copied) += copy.boxes ? 0 : copy.bytes();
    threads = std::max(threads, stored > 8192            ? 2 * warpgroup_size
                                : stored + copied > 1024 ? warpgroup_size
                                                         : 0);
  }
  return threads;
}

} // namespace

void choose_threads(const Survey& survey, Schedule& schedule) {
  const bool whole_rows = !survey.candidate.splits_rows && chains_in_registers(survey, schedule);
  int64_t threads = survey.products.empty() ? threads_for_streaming(survey, schedule.grid) : 0;
  for (const auto& [op, plan] : schedule.products)
    threads = std::max(threads, threads_for(ProductShape(*op, plan.product.exchanged),
                                            plan.product.engine, whole_rows, survey.target));
  if (survey.candidate.doubles_threads && threads <= 2 * warpgroup_size) threads *= 2;
  if (survey.candidate.three_warpgroups) threads = 3 * int64_t{warpgroup_size};
  schedule.threads =
      survey.options.warps ? survey.options.warps * warp_size : static_cast<int>(threads);
  schedule.producer_threads = producer_threads(schedule);

  const int thread_bits = log2_of(padded(schedule.threads));
  for (auto& [op, plan] : schedule.products) {
    Product& product = plan.product;
    const ProductShape shape(*op, product.exchanged);
    const auto lies_along = [&](const Operand& operand, ArrayRef<uint32_t> k) {
      return k.empty() || operand.place == Operand::Place::registers ||
             operand.layout.plain(k[0]) == uint32_t(shape.element_bytes);
    };
    const bool left_k_major = lies_along(plan.operands[product.exchanged], shape.left.columns),
               right_k_major = lies_along(plan.operands[!product.exchanged], shape.right.rows);
    product.layouts = product.engine != Engine::fma
                          ? tensor_core_layouts(shape, product.engine, thread_bits,
                                                schedule.threads + schedule.producer_threads,
                                                whole_rows, left_k_major, right_k_major)
                          : fma_layouts(shape, thread_bits, left_k_major, right_k_major);
  }
}

} // namespace tilejit::codegen
