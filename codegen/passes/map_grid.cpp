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

  const int rows = grid.order.end()[-3], columns = grid.order.end()[-2];
  const bool banded =
      grid.band_rows && llvm::is_contained(axes, rows) && llvm::is_contained(axes, columns);
  for (const int axis : axes) {
    if (!banded || (axis != rows && axis != columns)) {
      ids[axis] = peel(counts[axis], axis == axes.back());
    } else if (axis == rows) {
      Value* place =
          peel(b.binary(Opcode::mul, counts[rows], counts[columns]), axes.back() == columns);
      Value* tallest = b.with_number(Opcode::min, counts[rows], grid.band_rows);
      Value* first =
          b.binary(Opcode::mul, tallest,
                   b.binary(Opcode::div, place, b.binary(Opcode::mul, counts[columns], tallest)));
      Value* height = b.binary(Opcode::min, b.binary(Opcode::sub, counts[rows], first), tallest);
      Value* within = b.binary(Opcode::sub, place, b.binary(Opcode::mul, first, counts[columns]));
      ids[rows] = b.binary(Opcode::add, first, b.binary(Opcode::rem, within, height));
      ids[columns] = b.binary(Opcode::div, within, height);
    }
  }
  if (const int axis = grid.uneven_axis; axis >= 0) {
    Value *place = b.with_number(Opcode::shr, ids[axis], 1),
          *from_end = b.binary(Opcode::sub, b.with_number(Opcode::sub, counts[axis], 1), place);
    ids[axis] =
        b.select(is_positive(b, b.with_number(Opcode::bit_and, ids[axis], 1)), from_end, place);
  }
  return ids;
}

/// Block `first` of `step` takes its turn of the `total` tiles; `in_pairs`, if there are more tiles
/// than blocks.
void for_own_tiles(Builder& b, Value* total, Value* first, Value* step, bool in_pairs,
                   function_ref<void(Builder&, Value*)> run) {
  const DType dtype = total->type.dtype;
  Value* run_bits =
      in_pairs ? b.cast(b.binary(Opcode::lt, step, total), dtype) : b.integer(dtype, 0);
  const auto in_runs = [&](Builder& at, Value* x) { return at.binary(Opcode::shl, x, run_bits); };
  Value *length = in_runs(b, b.integer(dtype, 1)), *round = in_runs(b, step),
        *start = in_runs(b, first);
  Value *rounds = b.binary(Opcode::div, total, round),
        *left = b.binary(Opcode::sub, total, b.binary(Opcode::mul, rounds, round));
  Value* in_last = b.binary(
      Opcode::min, b.binary(Opcode::sub, b.binary(Opcode::max, left, start), start), length);
  b.for_loop(b.binary(Opcode::add, in_runs(b, rounds), in_last), {},
             [&](Builder& body, Value* trip, ArrayRef<Value*>) {
               Value *whole = body.binary(Opcode::shr, trip, run_bits),
                     *within = body.binary(Opcode::sub, trip, in_runs(body, whole));
               run(body, body.binary(Opcode::add, body.binary(Opcode::add, start, within),
                                     body.binary(Opcode::mul, whole, round)));
               return Values();
             })
      .annotations.set(OverTiles{});
}

/// The tiles lie in rounds, each with one for every block of a wave. Each wave takes one round, and
/// half of those that are then left over. There are `waves` whole waves, or a block for each tile.
void for_tiles_of_wave(Builder& b, Value* total, Value* block, Value* blocks, int waves,
                       function_ref<void(Builder&, Value*)> run) {
  Value *step = b.with_number(Opcode::cdiv, blocks, waves),
        *wave = b.binary(Opcode::div, block, step), *place = b.binary(Opcode::rem, block, step);
  Value* rounds = b.binary(Opcode::cdiv, b.binary(Opcode::sub, total, place), step);
  Value* spare = b.with_number(Opcode::sub, b.with_number(Opcode::max, rounds, waves), waves);
  const auto first_round = [&](Value* of) {
    return b.binary(Opcode::add, of,
                    b.binary(Opcode::sub, spare, b.binary(Opcode::shr, spare, of)));
  };
  Value *first = first_round(wave), *next = b.with_number(Opcode::add, wave, 1);
  Value* end = b.select(b.with_number(Opcode::lt, next, waves), first_round(next), rounds);
  b.for_loop(b.binary(Opcode::sub, end, first), {},
             [&](Builder& body, Value* trip, ArrayRef<Value*>) {
               Value* round = body.binary(Opcode::add, first, trip);
               run(body, body.binary(Opcode::add, place, body.binary(Opcode::mul, round, step)));
               return Values();
             })
      .annotations.set(OverTiles{});
}

} // namespace

Value* length_of(Builder& b, const GridPlan::Retiled& along, DType dtype) {
  const ir::Input& which = along.length;
  Value* length = b.function.find_input(which.kind, which.argument, which.axis);
  return b.with_number(Opcode::mul, b.cast(length, dtype), along.scale);
}

Value* logical_blocks(Builder& b, const GridPlan& grid, int axis, DType dtype) {
  const GridPlan::Retiled along =
      grid.retiled[axis].value_or(GridPlan::Retiled{{ir::Input::Kind::num_blocks, 0, axis}, 1, 1});
  Value* blocks = b.with_number(Opcode::cdiv, length_of(b, along, dtype), along.extent);
  if (axis != 2 || !grid.has_shares) return blocks;
  return b.binary(Opcode::mul, blocks,
                  b.cast(b.function.find_input(ir::Input::Kind::shares, 0, 0), dtype));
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
  };

  Value* first = b.cast(b.value(Opcode::hardware_id, {u32}, {}), dtype);
  if (grid.persistent) {
    Value* total = counts[0];
    for (Value* count : llvm::drop_begin(counts)) total = b.binary(Opcode::mul, total, count);
    Value* step = b.cast(b.value(Opcode::hardware_count, {u32}, {}), dtype);
    if (grid.waves > 1)
      for_tiles_of_wave(b, total, first, step, grid.waves, run);
    else
      for_own_tiles(b, total, first, step, grid.uneven_axis >= 0, run);
  } else {
    run(b, first);
  }
  simplify(function);
}

} // namespace tilejit::codegen
