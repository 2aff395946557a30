// When to pack: to lengthen short runs of memory, and to make tiny tiles worth a block.
#include "passes/passes.h"
#include "plan/regroup.h"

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
int largest_factor(const Function& function, const Plan& plan) {
  constexpr int64_t most_packed_elements = 1 << 22;
  return static_cast<int>(
      std::max<int64_t>(std::min(most_block_elements / indivisible_elements(function, plan),
                                 most_packed_elements / largest_tile(function)),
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
                  move->distance >= access.window().span(move->axis) &&
                  !(flags & ArgumentFacts::overlaps_itself) &&
                  llvm::all_of(memory.accesses, [&](const Op* op2) {
                    const MemoryOp other(*op2);
                    return !op2->is_inside(loop) || !memory.conflicts(access, other) ||
                           (memory.agree_on_places(access, other) &&
                            access.indices() == other.indices());
                  });
         });
}

std::array<int, 3> choose_factors(const Function& function, const Plan& plan) {
  const MemoryAnalysis memory(function, plan.facts);
  const SmallVector<const Op*> major = major_accesses(memory);
  const GridFacts& grid = plan.facts.grid;
  std::array<int, 3> factors = {1, 1, 1};
  if (major.empty()) return factors;
  const int most = largest_factor(function, plan);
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

  const int64_t bytes = MemoryOp(*major[0]).tile().bytes();
  // A block that loops lives long, so the last wave must be a small part of the grid.
  const bool loops = ir::contains_op(*function.body, [](const Op& op) { return op.is_loop(); });
  if (bytes * (loops ? 8 : 2) >= good_block_bytes) return factors;
  const int64_t fewest_blocks = blocks_to_fill_chip * (loops ? 32 : 4);
  std::array<int, 3> axes = {0, 1, 2};
  llvm::stable_sort(axes, [&](int a, int b) { return distances[a] < distances[b]; });
  for (const int axis : axes)
    while (bytes * total() < good_block_bytes &&
           (int64_t{1} << grid.total_bits) / total() > fewest_blocks && try_doubling(axis))
      continue;
  return factors;
}

void tidy(Function& function) {
  simplify(function);
  fold_indices(function);
}

} // namespace

void pack_loops(Function& function, Plan& plan) {
  std::vector<Op*> loops;
  ir::walk(*function.body, [&](Op& op) {
    if (op.opcode == Opcode::for_loop && op.results.empty() &&
        !ir::contains_op(op.body(), [](const Op& inner) { return inner.is_loop(); }))
      loops.push_back(&op);
  });
  // Each attempt looks at the whole function, so only a few loops get one.
  constexpr size_t most_loops = 8;
  for (Op* loop : ArrayRef<Op*>(loops).take_front(most_loops)) {
    const MemoryAnalysis memory(function, plan.facts);
    Value* counter = loop->body().arguments.back();
    const auto is_counter = [&](const Value* value) { return value == counter; };
    int factor = 1;
    for (const Op* op : major_accesses(memory))
      factor = std::max(factor, factor_for_a_line(MemoryOp(*op), memory,
                                                  movement(MemoryOp(*op), memory, is_counter)));
    factor = std::min(factor, largest_factor(function, plan));
    if (factor == 1 || !trips_are_independent(*loop, memory, is_counter) ||
        !why_not_pack(function, loop->body(), counter).empty())
      continue;

    plan.note("packed {} trips of the loop at {}", factor, location_text(loop->at));
    pack(function, loop->body(), PackedVariable{counter, loop->control(), factor});
    ir::rewrite(function, [&](Rewriter& b, Op& op) {
      if (&op == loop) op.operands.back() = b.with_number(Opcode::cdiv, op.control(), factor);
    });
    tidy(function);
  }
}

void pack_blocks(Function& function, Plan& plan) {
  if (ir::contains_op(*function.body, Opcode::mma)) return;
  const std::array<int, 3> factors = choose_factors(function, plan);
  if (factors == plan.grid.pack) return;

  // Every block id becomes one op, at the very start.
  const std::vector<Op*> program = std::exchange(function.body->ops, {});
  Builder b(function, *function.body, function.at);
  SmallVector<PackedVariable> variables;
  Values ids;
  for (int axis = 0; axis < 3; ++axis) {
    if (factors[axis] == 1) continue;
    Value* count = function.find_input(ir::Input::Kind::num_blocks, 0, axis);
    ids.push_back(b.value(Opcode::block_id, count->type, {}, ir::GridAxis{axis}));
    variables.push_back({ids.back(), count, factors[axis]});
  }
  for (Op* op : program) b.append(*op);
  share(function);

  if (const std::string reason = why_not_pack(function, *function.body, ids); !reason.empty())
    return plan.note("not packed: {}", reason);
  plan.grid.pack = factors;
  plan.note("packed {} x {} x {} logical blocks into one", factors[0], factors[1], factors[2]);
  pack(function, *function.body, variables);
  tidy(function);
}

} // namespace tilejit::codegen
