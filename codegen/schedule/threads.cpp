#include "schedule/code_size.h"
#include "schedule/regroup.h"
#include "schedule/steps.h"

namespace tilejit::codegen {
namespace {

/// Two 16-byte accesses a thread keep memory busy, or eight narrow ones; more elements a thread
/// make reductions cheaper.
int64_t threads_for_streaming(const Survey& survey, const GridPlan& grid) {
  const int64_t elements = largest_tile(*survey.function.body);
  int64_t vector = 4, actual = 4, smallest = elements, accesses = 0;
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
    accesses = count_of(major);
  }
  int exchanges = 0, row_bits = 0;
  bool exchanges_in_loop = false;
  ir::walk(*survey.function.body, [&](const Op& op) {
    if (!op.has_combiner() && op.opcode != Opcode::sort_step && op.opcode != Opcode::histogram)
      return;
    ++exchanges;
    exchanges_in_loop |= op.opcode == Opcode::scan && op.enclosing_loop();
    const auto* folded = std::get_if<ir::IndexBits>(&op.attribute);
    row_bits = std::max(row_bits, folded ? std::popcount(folded->mask) : log2_of(elements));
  });
  const bool combines = exchanges > 0;
  // In a network, each further bit in registers saves many steps their trip between threads.
  constexpr int many = 32;
  // In a loop of scans, it saves each trip its barriers.
  if ((exchanges >= many && elements <= 4096) ||
      (exchanges_in_loop && elements <= 2048 && survey.facts.grid.total_bits >= 13))
    return std::max<int64_t>(elements / 32, warp_size);
  // Many streams of narrow floats keep memory busy as it is, and take many registers once widened.
  int64_t each = std::min(vector > 4 && streams.size() >= 4 ? vector : 2 * vector, 8 * actual);
  // Each access has its own address and edges, which a few wide elements would not pay for.
  if (accesses >= 6) each = std::max<int64_t>(each, 8);
  // No thread should be left out of a major access.
  if (!combines && actual > 1) each = std::max(each, actual * elements / smallest);
  if (combines && elements >= 4096 && actual > 1) each = 32;
  // Blocks that wait for a cluster need more of their kind on the SM to fill the gaps.
  if (combines && grid.cluster > 1 && elements >= (actual > 1 ? most_block_elements : 8192))
    each = 64;
  const int64_t most = elements > 32768 ? 1024 : 512;
  // Dead elements cost nothing only in registers, so each thread gets several vectors.
  if (has_dead && combines) {
    // Short rows get a warp each, unless most of its vectors would be dead.
    const int64_t for_rows = actual > 1 && has_many_dead ? 0 : (elements >> row_bits) * warp_size;
    return std::clamp<int64_t>(
        std::max(elements / (actual > 1 || has_many_dead || each == 64 ? 64 : 32),
                 std::min(elements / 16, for_rows)),
        warp_size, most);
  }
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
bool chains_in_registers(const Schedule& schedule, const DenseSet<const Value*>& chained) {
  return llvm::any_of(schedule.products, [&](const auto& entry) {
    const int left = entry.second.product.exchanged;
    return entry.second.operands[left].place == Operand::Place::registers &&
           chained.contains(entry.first->operands[left]);
  });
}

/// If `tile` is widened from a load of bytes, the index bit that tells neighbouring ones apart.
uint32_t neighbouring_bytes(const Value* tile, const MemoryAnalysis& memory, int depth = 6) {
  const Rearranged found = look_through_rearranges(tile);
  const Op* op = found.source->def;
  if (!op || depth == 0 || found.source->type.size() != tile->type.size()) return 0;
  uint32_t nearest = 0;
  if (op->opcode == Opcode::tile_load && size_of(found.source->type.dtype) == 1)
    nearest = memory.addressing(MemoryOp(*op)).order[0];
  for (const Value* operand : op->operands)
    if (op->kind() == OpKind::elementwise && !nearest && operand->type.is_distributed())
      nearest = neighbouring_bytes(operand, memory, depth - 1);
  return found.to_source.inputs_reaching(nearest);
}

/// ldmatrix gives a lane four neighbouring bytes, or two of two rows, where mma.sync expects other
/// elements. But a product does not mind the order of its K, nor that of its columns.
ProductShape reordered_for_bytes(const Op& op, const ProductPlan& plan, const Survey& survey,
                                 const DenseSet<const Value*>& chained) {
  const int side = plan.product.exchanged;
  ProductShape shape(op, side);
  if (plan.product.engine != Engine::mma_sync || shape.element_bytes != 2) return shape;
  const auto bytes_of = [&](int position) {
    return plan.operands[position].place == Operand::Place::registers
               ? neighbouring_bytes(op.operands[position], survey.memory)
               : 0;
  };
  const auto rotate = [](SmallVector<uint32_t>& bits, int first) {
    std::rotate(bits.begin() + first, bits.begin() + first + 1, bits.begin() + 4);
  };
  const bool left = bytes_of(side) == shape.left.columns[0],
             right = bytes_of(!side) == shape.right.rows[0];
  // An operand of 16 bits then loses its own ldmatrix, so it must be the smaller.
  if ((left || right) && (left || shape.m() <= 32) && (right || shape.n() <= 32) &&
      !chained.contains(op.operands[0]) && !chained.contains(op.operands[1])) {
    rotate(shape.left.columns, 1);
    rotate(shape.right.rows, 1);
  }
  if (shape.n() >= 16 && bytes_of(!side) == shape.right.columns[0]) {
    rotate(shape.right.columns, 0);
    rotate(shape.result.columns, 0);
  }
  return shape;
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
  Values results;
  for (const Op* op : survey.products) results.push_back(op->result());
  const DenseSet<const Value*> chained = survey.uses.dependents(results);
  const bool whole_rows = !survey.candidate.splits_rows && chains_in_registers(schedule, chained);
  int64_t threads = 0;
  // Much arithmetic for each element is better spread than held in local memory.
  if (survey.products.empty())
    threads = std::max(threads_for_streaming(survey, schedule.grid),
                       std::min({threads_to_unroll(survey.function),
                                 largest_tile(*survey.function.body) / 16, int64_t{512}}));
  for (const auto& [op, plan] : schedule.products)
    threads = std::max(threads, threads_for(ProductShape(*op, plan.product.exchanged),
                                            plan.product.engine, whole_rows, survey.target));
  if (survey.candidate.doubles_threads && threads <= 2 * warpgroup_size) threads *= 2;
  if (survey.candidate.three_warpgroups) threads = 3 * int64_t{warpgroup_size};
  schedule.alternates = survey.alternates() && !schedule.fills.empty() &&
                        llvm::all_of(schedule.products, [](const auto& entry) {
                          return entry.second.product.engine == Engine::wgmma;
                        });
  if (schedule.alternates) threads = warpgroup_size;
  schedule.threads =
      survey.options.warps ? survey.options.warps * warp_size : static_cast<int>(threads);
  schedule.producer_threads = producer_threads(schedule);

  const int thread_bits = log2_of(padded(schedule.threads));
  for (auto& [op, plan] : schedule.products) {
    Product& product = plan.product;
    const ProductShape shape = reordered_for_bytes(*op, plan, survey, chained);
    const auto lies_along = [&](const Operand& operand, ArrayRef<uint32_t> k) {
      return k.empty() || operand.place == Operand::Place::registers ||
             operand.layout.plain(k[0]) == uint32_t(shape.element_bytes);
    };
    const bool left_k_major = lies_along(plan.operands[product.exchanged], shape.left.columns),
               right_k_major = lies_along(plan.operands[!product.exchanged], shape.right.rows);
    product.layouts = product.engine != Engine::fma
                          ? tensor_core_layouts(shape, product.engine, thread_bits,
                                                schedule.threads * (1 + schedule.alternates) +
                                                    schedule.producer_threads,
                                                whole_rows, left_k_major, right_k_major)
                          : fma_layouts(shape, thread_bits, left_k_major, right_k_major);
  }
}

} // namespace tilejit::codegen
