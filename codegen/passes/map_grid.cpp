// CUDA blocks are numbered in one dimension, which has no 65,535 limit and leaves the order of the
// work to us. This turns that number back into block ids.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

using Coordinates = std::array<Value*, 4>;

Coordinates work_counts(Builder& b, const GridFacts& facts, const GridPlan& grid, DType dtype) {
  Coordinates counts;
  for (int axis = 0; axis < 3; ++axis) {
    Value* blocks = logical_blocks(b, grid, axis, dtype);
    counts[axis] = facts.axis_bits[axis] == 0
                       ? b.integer(dtype, 1)
                       : b.with_number(Opcode::cdiv, blocks, grid.pack[axis]);
  }
  counts[GridPlan::part_axis] = b.integer(dtype, grid.parts);
  if (const auto& overhang = grid.overhang) {
    Value* extent = b.function.find_input(ir::Input::Kind::extent, overhang->extent.argument,
                                          overhang->extent.axis);
    Value* groups =
        b.with_number(Opcode::cdiv, b.with_number(Opcode::max, extent, 1), overhang->elements);
    groups = b.with_number(Opcode::min, groups, grid.parts / overhang->parts);
    counts[GridPlan::part_axis] =
        b.with_number(Opcode::mul, b.cast(groups, dtype), overhang->parts);
  }
  return counts;
}

Coordinates locate(Builder& b, const GridFacts& facts, const GridPlan& grid,
                   const Coordinates& counts, Value* number) {
  Coordinates ids;
  ids.fill(b.integer(number->type.dtype, 0));
  SmallVector<int, 4> axes;
  for (const int axis : grid.order)
    if (axis == GridPlan::part_axis || facts.axis_bits[axis] > 0) axes.push_back(axis);
  const auto peel = [&](Value* count, bool is_last) {
    Value* whole = number;
    if (is_last) return whole;
    number = b.binary(Opcode::div, whole, count);
    return b.binary(Opcode::sub, whole, b.binary(Opcode::mul, number, count));
  };

  const bool banded = grid.band_rows && llvm::is_contained(axes, 0) && llvm::is_contained(axes, 1);
  for (const int axis : axes) {
    if (!banded || axis > 1) {
      ids[axis] = peel(counts[axis], axis == axes.back());
    } else if (axis == 0) {
      Value* place = peel(b.binary(Opcode::mul, counts[0], counts[1]), axes.back() == 1);
      Value* tallest = b.with_number(Opcode::min, counts[0], grid.band_rows);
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

Value* logical_blocks(Builder& b, const GridPlan& grid, int axis, DType dtype) {
  const auto input = [&](const ir::Input& which) {
    return b.cast(b.function.find_input(which.kind, which.argument, which.axis), dtype);
  };
  const GridPlan::Retiled along =
      grid.retiled[axis].value_or(GridPlan::Retiled{{ir::Input::Kind::num_blocks, 0, axis}, 1, 1});
  Value* blocks = b.with_number(
      Opcode::cdiv, b.with_number(Opcode::mul, input(along.length), along.scale), along.extent);
  return axis == 2 && grid.has_shares
             ? b.binary(Opcode::mul, blocks, input({ir::Input::Kind::shares}))
             : blocks;
}

std::array<Value*, 3> gather_block_ids(Function& function) {
  const std::vector<Op*> program = std::exchange(function.body->ops, {});
  Builder b(function, *function.body, function.at);
  std::array<Value*, 3> ids;
  for (int axis = 0; axis < 3; ++axis)
    ids[axis] =
        b.value(Opcode::block_id, function.find_input(ir::Input::Kind::num_blocks, 0, 0)->type, {},
                ir::GridAxis{axis});
  for (Op* op : program) b.append(*op);
  cse(function);
  return ids;
}

void map_grid(Function& function, const GridFacts& facts, const GridPlan& grid) {
  const std::vector<Op*> program = take_program(function);
  Builder b(function, *function.body, function.at);
  const DType dtype = facts.may_overflow(grid.parts) ? u64 : u32;
  const Coordinates counts = work_counts(b, facts, grid, dtype);
  const auto run = [&](Builder& inside, Value* number) {
    const Coordinates ids = locate(inside, facts, grid, counts, number);
    for (Op* op : program) inside.append(*op);
    ir::rewrite(function, inside.block, [&](Rewriter& rewriter, Op& op) {
      if (op.opcode == Opcode::block_id)
        rewriter.replace(op,
                         rewriter.cast(ids[op.get<ir::GridAxis>().axis], op.result()->type.dtype));
    });
    return Values();
  };

  Value* first = b.cast(b.value(Opcode::hardware_id, {u32}, {}), dtype);
  if (grid.persistent) {
    Value* total = counts[0];
    for (Value* count : llvm::drop_begin(counts)) total = b.binary(Opcode::mul, total, count);
    Value* step = b.cast(b.value(Opcode::hardware_count, {u32}, {}), dtype);
    b.for_loop(b.binary(Opcode::cdiv, b.binary(Opcode::sub, total, first), step), {},
               [&](Builder& body, Value* trip, ArrayRef<Value*>) {
                 return run(body,
                            body.binary(Opcode::add, first, body.binary(Opcode::mul, trip, step)));
               })
        .annotations.set(OverTiles{});
  } else {
    run(b, first);
  }
  simplify(function);
}

} // namespace tilejit::codegen
