#include "schedule/steps.h"

namespace tilejit::codegen {
namespace {

/// Lengths that come from memory follow no rule, unless all blocks load the same.
DenseSet<const Value*> ragged_values(const Survey& survey) {
  return survey.uses.dependents(results_where(*survey.function.body, [](const Op& op) {
    return op.opcode == Opcode::tile_load &&
           !llvm::all_of(MemoryOp(op).indices(), [](Value* x) { return x->constant(); });
  }));
}

int uneven_axis(const Survey& survey, const DenseSet<const Value*>& is_ragged) {
  for (const Op* product : survey.products)
    for (const Op* loop = product->enclosing_loop(); loop; loop = loop->enclosing_loop())
      for (int axis = 0; axis < 3 && loop->opcode == Opcode::for_loop; ++axis) {
        const auto is_block = [&](const Value* value) {
          return value->defined_by(Opcode::block_id) &&
                 value->def->get<ir::GridAxis>().axis == axis;
        };
        if (survey.facts.grid.axis_bits[axis] > 0 && !is_ragged.contains(loop->control()) &&
            trend(loop->control(), is_block).value_or(0))
          return axis;
      }
  return -1;
}

/// Whether neighbours along the axis have an operand in common, as those of a batch do not.
bool shares_operands(const Survey& survey, int axis) {
  if (survey.facts.grid.axis_bits[axis] == 0) return false;
  const DenseSet<const Value*> varying =
      survey.uses.dependents(block_ids_along(*survey.function.body, axis));
  return llvm::any_of(survey.products, [&](const Op* product) {
    const Op* loop = product->enclosing_loop();
    return llvm::any_of(ArrayRef<Value*>(product->operands).take_front(2), [&](const Value* x) {
      return !varying.contains(x) && (!loop || loop->body().contains(x->block()));
    });
  });
}

GridPlan with_walk(GridPlan grid, const Survey& survey, bool has_rings) {
  // With a ring, staying on lets the producer fetch the next tile during this one's epilogue.
  const bool may_stay = has_rings && survey.options.regroup && !blocks_may_wait(survey.function),
             must_stay = survey.facts.grid.may_overflow(grid.parts);
  grid.persistent = may_stay || must_stay;
  const DenseSet<const Value*> is_ragged =
      grid.persistent ? ragged_values(survey) : DenseSet<const Value*>();
  if (grid.persistent && grid.parts == 1 && !grid.has_shares)
    grid.uneven_axis = uneven_axis(survey, is_ragged);
  if (may_stay && grid.uneven_axis < 0 && ir::contains_op(*survey.function.body, [&](const Op& op) {
        return op.opcode == Opcode::for_loop && is_ragged.contains(op.control());
      })) {
    grid.waves = 8;
    // A small grid leaves each block one tile, and the loop would only take registers.
    const int64_t most_tiles = int64_t{4} << survey.facts.grid.total_bits;
    grid.persistent =
        must_stay || survey.alternates() || most_tiles > int64_t{grid.waves} * survey.target.sms;
  }
  if (survey.products.empty()) return grid;
  // Blocks that run together should find each other's operands in the L2.
  const auto axes = llvm::find_if(grid.order, [](int axis) { return axis != GridPlan::part_axis; });
  if (survey.options.regroup && !blocks_may_wait(survey.function))
    std::stable_partition(axes, grid.order.end(),
                          [&](int axis) { return shares_operands(survey, axis); });
  if (grid.uneven_axis >= 0)
    llvm::stable_sort(grid.order, [&](int a, int b) { return a == grid.uneven_axis && a != b; });
  else
    grid.band_rows = 16 / grid.pack[*axes];
  return grid;
}

} // namespace

int Copy::bytes() const {
  return static_cast<int>(MemoryOp(*load).tile().bytes() >> std::popcount(piece_bits)) - dead_bytes;
}

int Fill::bytes() const {
  int end = 0;
  for (const Copy& copy : copies) end = std::max(end, copy.layout.start + copy.bytes());
  return end;
}

Survey::Survey(const Function& function, const Request& request, const Candidate& candidate)
    : Request(request), function(function), candidate(candidate), memory(function, facts),
      uses(function), positions(*function.body) {
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode != Opcode::mma) return;
    products.push_back(&op);
    for (const int position : {0, 1}) {
      Rearranged operand = look_through_rearranges(op.operands[position]);
      const Op* cast = operand.source->defined_by(Opcode::cast);
      const bool is_rounded =
          cast && cast->result()->type.dtype == tf32 && cast->operands[0]->type.dtype == f32;
      if (is_rounded) {
        const Rearranged wide = look_through_rearranges(cast->operands[0]);
        operand = {wide.source, operand.to_source.then(wide.to_source)};
      }
      if (const Op* load = operand.source->defined_by(Opcode::tile_load))
        loaded_operands[load].push_back({&op, position, load, operand.to_source, is_rounded});
    }
  });
}

ArrayRef<LoadedOperand> Survey::operands_from(const Op& load) const {
  const auto found = loaded_operands.find(&load);
  return found == loaded_operands.end() ? ArrayRef<LoadedOperand>() : found->second;
}

Schedule make_schedule(const Function& function, const Request& request, const GridPlan& grid,
                       const Candidate& candidate) {
  const Survey survey(function, request, candidate);
  Schedule schedule;
  schedule.grid = grid;
  choose_fills(survey, schedule);
  choose_copies(survey, schedule);
  choose_engines(survey, schedule);
  choose_threads(survey, schedule);
  choose_rings(survey, schedule);
  schedule.grid = with_walk(grid, survey, !schedule.rings.empty());
  return schedule;
}

} // namespace tilejit::codegen
