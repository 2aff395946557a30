// CUDA blocks are numbered in one dimension, which has no 65,535 limit and leaves the order of the
// work to us. This turns that number back into block ids.
#include "analysis/addressing.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

using Coordinates = std::array<Value*, 4>;

/// Matrix products walk the grid in bands of this many rows, so that the blocks that run at the
/// same time share operands in the L2.
constexpr int band_rows = 16;

Coordinates work_counts(Builder& b, const Plan& plan, DType dtype) {
  Coordinates counts;
  for (int axis = 0; axis < 3; ++axis) {
    Value* blocks = b.cast(b.function.find_input(ir::Input::Kind::num_blocks, 0, axis), dtype);
    counts[axis] = plan.facts.grid.axis_bits[axis] == 0
                       ? b.integer(dtype, 1)
                       : b.with_number(Opcode::cdiv, blocks, plan.grid.pack[axis]);
  }
  counts[GridPlan::part_axis] = b.integer(dtype, plan.grid.parts);
  if (const auto& overhang = plan.grid.overhang) {
    Value* extent = b.function.find_input(ir::Input::Kind::extent, overhang->extent.argument,
                                          overhang->extent.axis);
    Value* groups =
        b.with_number(Opcode::cdiv, b.with_number(Opcode::max, extent, 1), overhang->elements);
    groups = b.with_number(Opcode::min, groups, plan.grid.parts / overhang->parts);
    counts[GridPlan::part_axis] =
        b.with_number(Opcode::mul, b.cast(groups, dtype), overhang->parts);
  }
  return counts;
}

Coordinates locate(Builder& b, const Plan& plan, const Coordinates& counts, Value* number) {
  Coordinates ids;
  ids.fill(b.integer(number->type.dtype, 0));
  SmallVector<int, 4> axes;
  for (const int axis : plan.grid.order)
    if (axis == GridPlan::part_axis || plan.facts.grid.axis_bits[axis] > 0) axes.push_back(axis);
  const auto peel = [&](Value* count, bool is_last) {
    Value* whole = number;
    if (is_last) return whole;
    number = b.binary(Opcode::div, whole, count);
    return b.binary(Opcode::sub, whole, b.binary(Opcode::mul, number, count));
  };

  const bool banded =
      !plan.mmas.empty() && llvm::is_contained(axes, 0) && llvm::is_contained(axes, 1);
  for (const int axis : axes) {
    if (!banded || axis > 1) {
      ids[axis] = peel(counts[axis], axis == axes.back());
    } else if (axis == 0) {
      Value* place = peel(b.binary(Opcode::mul, counts[0], counts[1]), axes.back() == 1);
      Value* tallest = b.with_number(Opcode::min, counts[0], band_rows);
      Value* first =
          b.binary(Opcode::mul, tallest,
                   b.binary(Opcode::div, place, b.binary(Opcode::mul, counts[1], tallest)));
      Value* height = b.binary(Opcode::min, b.binary(Opcode::sub, counts[0], first), tallest);
      Value* within = b.binary(Opcode::sub, place, b.binary(Opcode::mul, first, counts[1]));
      ids[0] = b.binary(Opcode::add, first, b.binary(Opcode::rem, within, height));
      ids[1] = b.binary(Opcode::div, within, height);
    }
  }
  return ids;
}

} // namespace

void map_grid(Function& function, Plan& plan) {
  const GridFacts& facts = plan.facts.grid;
  const bool may_overflow = facts.total_bits > GridFacts::max_total_bits ||
                            (facts.total_bits == GridFacts::max_total_bits && plan.grid.parts > 1);
  // With a ring, staying on lets the producer fetch the next tile during this one's epilogue.
  plan.grid.persistent =
      may_overflow || (!plan.rings.empty() && plan.options.regroup && !blocks_may_wait(function));
  if (plan.grid.persistent) plan.note("a persistent grid: each CUDA block loops over tiles");

  const std::vector<Op*> program = std::exchange(function.body->ops, {});
  Builder b(function, *function.body, function.at);
  const DType dtype = may_overflow ? u64 : u32;
  const Coordinates counts = work_counts(b, plan, dtype);
  const auto run = [&](Builder& inside, Value* number) {
    const Coordinates ids = locate(inside, plan, counts, number);
    for (Op* op : program) inside.append(*op);
    ir::rewrite(function, inside.block, [&](Rewriter& rewriter, Op& op) {
      if (op.opcode == Opcode::block_id)
        rewriter.replace(op,
                         rewriter.cast(ids[op.get<ir::GridAxis>().axis], op.result()->type.dtype));
    });
    return Values();
  };

  Value* first = b.cast(b.value(Opcode::hardware_id, {u32}, {}), dtype);
  if (plan.grid.persistent) {
    Value* total = counts[0];
    for (Value* count : llvm::drop_begin(counts)) total = b.binary(Opcode::mul, total, count);
    Value* step = b.cast(b.value(Opcode::hardware_count, {u32}, {}), dtype);
    b.for_loop(b.binary(Opcode::cdiv, b.binary(Opcode::sub, total, first), step), {},
               [&](Builder& body, Value* trip, ArrayRef<Value*>) {
                 return run(body,
                            body.binary(Opcode::add, first, body.binary(Opcode::mul, trip, step)));
               });
  } else {
    run(b, first);
  }
  simplify(function);
}

} // namespace tilejit::codegen
