// When to pack: to lengthen short runs of memory, and to make tiny tiles worth a block.
#include "analysis/lockstep.h"
#include "analysis/products.h"
#include "analysis/uses.h"
#include "schedule/regroup.h"

namespace tilejit::codegen {
namespace {

/// How many neighbours along `move` it takes for the access to run for a cache line.
int factor_for_a_line(const MemoryOp& access, const MemoryAnalysis& memory,
                      std::optional<ir::Window::Move> move) {
  const Addressing addressing = memory.addressing(access);
  const int64_t run = int64_t{1} << addressing.contiguous_bits;
  if (!move || move->distance != run || access.view().stride(move->axis)->constant() != 1 ||
      (addressing.axis >= 0 && addressing.axis != move->axis))
    return 1;
  return static_cast<int>(std::max<int64_t>(line_bytes / (run * size_of(access.tile().dtype)), 1));
}

/// The largest factor whose packed tiles can still be split into pieces that fit the registers.
int largest_factor(const Function& function, const Facts& facts) {
  constexpr int64_t most_packed_elements = 1 << 22;
  return static_cast<int>(
      std::max<int64_t>(std::min(most_block_elements / indivisible_elements(function, facts),
                                 most_packed_elements / largest_tile(*function.body)),
                        1));
}

bool trips_are_independent(const Op& loop, const MemoryAnalysis& memory,
                           function_ref<bool(const Value*)> is_counter) {
  return loop.results.empty() && llvm::all_of(memory.accesses, [&](const Op* op) {
           const MemoryOp access(*op);
           if (!op->is_inside(loop) || memory.is_read_only(access)) return true;
           const auto move = movement(access, memory, is_counter);
           const int flags = memory.facts.arguments[access.view().argument()].flags;
           return op->opcode != Opcode::atomic && access.has_scalar_indices() && move &&
                  move->distance >= access.span(move->axis) &&
                  !(flags & ArgumentFacts::overlaps_itself) &&
                  llvm::all_of(memory.accesses, [&](const Op* op2) {
                    const MemoryOp other(*op2);
                    return !op2->is_inside(loop) || !memory.conflicts(access, other) ||
                           (memory.agree_on_places(access, other) &&
                            access.indices() == other.indices());
                  });
         });
}

/// Small products that have nothing in common become one batch, with a few for each warp.
std::array<int, 3> products_to_pack(const Function& function, const Request& request) {
  constexpr int64_t small = 1024, good = 4096;
  const GridFacts& grid = request.facts.grid;
  const int64_t largest = largest_tile(*function.body);
  std::array<int, 3> factors = {1, 1, 1};
  for (int axis = 0; axis < 3 && largest <= small && !request.options.keeps_tile; ++axis) {
    const DenseSet<const Value*> varying =
        Uses(function).dependents(block_ids_along(*function.body, axis));
    if (grid.axis_bits[axis] < GridFacts::max_axis_bits ||
        !llvm::all_of(product_operands(*function.body),
                      [&](const Value* operand) { return varying.contains(operand); }))
      continue;
    factors[axis] = static_cast<int>(std::clamp<int64_t>(
        (int64_t{1} << grid.total_bits) / (4 * blocks_to_fill_chip), 1, good / largest));
    break;
  }
  return factors;
}

} // namespace

int trips_to_pack(const Function& function, const Request& request, const Op& loop) {
  const MemoryAnalysis memory(function, request.facts);
  Value* counter = loop.body().arguments.back();
  const auto is_counter = [&](const Value* value) { return value == counter; };
  int factor = 1;
  for (const Op* op : major_accesses(memory))
    factor = std::max(factor, factor_for_a_line(MemoryOp(*op), memory,
                                                movement(MemoryOp(*op), memory, is_counter)));
  factor = std::min(factor, largest_factor(function, request.facts));
  return factor > 1 && !ir::contains_op(loop.body(), Opcode::mma) &&
                 trips_are_independent(loop, memory, is_counter) &&
                 why_not_lockstep(function, loop.body(), counter).empty()
             ? factor
             : 1;
}

std::array<int, 3> blocks_to_pack(const Function& function, const Request& request, bool diverge) {
  const MemoryAnalysis memory(function, request.facts);
  const SmallVector<const Op*> major = major_accesses(memory);
  const GridFacts& grid = request.facts.grid;
  std::array<int, 3> factors = {1, 1, 1};
  if (ir::contains_op(*function.body, Opcode::mma))
    return diverge ? factors : products_to_pack(function, request);
  if (major.empty()) return factors;
  // A pack that diverges does the work of its longest block for all, so only tiny tiles gain.
  const int64_t bytes = MemoryOp(*major[0]).tile().bytes(),
                wanted_bytes = good_block_bytes / (diverge ? 2 : 1);
  if (diverge && 8 * bytes > wanted_bytes) return factors;
  const int most = largest_factor(function, request.facts);
  const auto total = [&] { return factors[0] * factors[1] * factors[2]; };
  const auto try_doubling = [&](int axis) {
    const int bits = grid.axis_bits[axis];
    const bool fits = total() < most && bits > 0 &&
                      (bits == GridFacts::max_axis_bits || factors[axis] < 2 << bits);
    if (fits) factors[axis] *= 2;
    return fits;
  };

  std::array<Distance, 3> distances;
  distances.fill({limits::rank, 0});
  for (const Op* op : major)
    for (int axis = 0; axis < 3; ++axis) {
      const MemoryOp access(*op);
      const auto move = movement(access, memory, axis);
      if (move)
        distances[axis] =
            std::min(distances[axis], memory.distance(access, move->axis, move->distance));
      const int wanted = factor_for_a_line(access, memory, move);
      while (factors[axis] < wanted && try_doubling(axis)) continue;
    }

  // A block that loops lives long, so the last wave must be a small part of the grid.
  const bool loops = ir::contains_op(*function.body, [](const Op& op) { return op.is_loop(); });
  if (bytes * (loops ? 8 : 2) >= good_block_bytes) return factors;
  const int64_t fewest_blocks = blocks_to_fill_chip * (loops ? 32 : 4);
  std::array<int, 3> axes = {0, 1, 2};
  llvm::stable_sort(axes, [&](int a, int b) { return distances[a] < distances[b]; });
  for (const int axis : axes)
    while (bytes * total() < wanted_bytes &&
           (int64_t{1} << grid.total_bits) / total() > fewest_blocks && try_doubling(axis))
      continue;
  return factors;
}

} // namespace tilejit::codegen
