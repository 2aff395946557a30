// The order of the passes. The first few are the same whatever is chosen later. The rest build one
// candidate, and are run on a copy for each that the search wants to see; so the cost model judges
// the very code that would be emitted.
#include "lower.h"

#include "analysis/flat_grid.h"
#include "analysis/stages.h"
#include "emit/emit.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/passes.h"
#include "schedule/code_size.h"
#include "schedule/search.h"
#include "schedule/tiler.h"

namespace tilejit::codegen {
namespace {

/// Is told when a pass has run.
using Observer = function_ref<void(const char*, const Function&)>;

struct Program {
  Program copy() const { return {ir::clone(*function), grid, remarks}; }

  std::unique_ptr<Function> function;
  GridPlan grid = {};
  Remarks remarks = {};
  bool is_cut = false;
  SharedMap shared = SharedMap();
  RegisterPlan registers = {};
};

void unobserved(const char*, const Function&) {}

bool may_retile(const Function& function, const Request& request) {
  const bool has_choice = ir::contains_op(*function.body, [](const Op& op) {
    return op.opcode == Opcode::mma || (op.opcode == Opcode::for_loop && !op.results.empty());
  });
  return has_choice && request.options.regroup && !request.options.keeps_tile &&
         !blocks_may_wait(function);
}

/// The form in which the Tiler sees a program, and `retile` finds it again.
std::unique_ptr<Function> normalised(const Function& with_facts, const Request& request,
                                     Observer done = unobserved) {
  std::unique_ptr<Function> function = ir::clone(with_facts);
  simplify(*function);
  done("simplify", *function);
  if (request.options.regroup) accumulate_products(*function);
  done("accumulate_products", *function);
  if (request.options.regroup) defer_reductions(*function);
  done("defer_reductions", *function);
  // While a mask and an index are still the same tile.
  drop_edge_masks(*function);
  done("drop_edge_masks", *function);
  // Retiling and regrouping read windows, so gathers become windows first.
  fold_indices(*function);
  done("fold_indices", *function);
  if (request.tiling.unflattens) unflatten_grid(*function);
  gather_block_ids(*function);
  done("unflatten_grid", *function);
  if (may_retile(*function, request)) copy_index_tiles(*function);
  done("copy_index_tiles", *function);
  return function;
}

void remark_on_tiling(const Function& function, const Request& request, Remarks& remarks) {
  if (request.tiling.phase == Tiling::Phase::combine)
    return remarks.add(
        "combines the blocks' partial results in order, and does all after the loop");
  if (request.tiling.phase == Tiling::Phase::partial)
    remarks.add("several blocks share each tile's trips of the loop at {}",
                location_text(FreeAxes::main_loop(function)->at));
  if (!may_retile(function, request) || !ir::contains_op(*function.body, Opcode::mma)) return;
  if (request.tiling.unflattens)
    remarks.add("the grid's axes are now the coordinates of the tile that a block stores");
  const FreeAxes free(function, Uses(function));
  if (llvm::all_of(ArrayRef<FreeAxis>(free.axes).drop_back(),
                   [](const FreeAxis& axis) { return !axis.extent && axis.obstacle.empty(); }))
    remarks.add("the tile stays as it is: no access steps by its own extent along the grid");
  for (int i = 0; i < stepped_axes; ++i) {
    const std::string axis = i == loop_axis ? "the loop" : fmt::format("grid axis {}", i);
    if (const int extent = request.tiling.extents[i]; extent && extent != free.axes[i].extent)
      remarks.add("the tile has {} along {}, not {}", extent, axis, free.axes[i].extent);
    if (!free.axes[i].obstacle.empty() && i != loop_axis)
      remarks.add("the tile stays as it is along {}: {}", axis, free.axes[i].obstacle);
  }
}

Program prepare(const Function& with_facts, const Request& request, Observer done) {
  Program program{normalised(with_facts, request, done)};
  Function& function = *program.function;
  remark_on_tiling(function, request, program.remarks);
  const PartialPlaces places =
      request.tiling.phase == Tiling::Phase::whole ? PartialPlaces() : partial_places(function);
  retile(function, request.tiling, program.grid);
  done("retile", function);
  // After it, so that shares are of the new trips.
  share_trips(function, request, places, program.grid);
  done("share_trips", function);
  // Only the new tile says which trips are hidden for all its rows.
  if (request.options.regroup) skip_hidden_trips(function, request, program.remarks);
  done("skip_hidden_trips", function);
  guard_masks(function, program.remarks);
  done("guard_masks", function);
  // After it, so that only the trips that mask also scale.
  if (request.options.fast_math) fold_scales(function);
  done("fold_scales", function);
  fuse_scaled_products(function);
  done("fuse_scaled_products", function);
  // After the passes that know only plain reductions, and before masks hide the pattern.
  fuse_positions(function);
  done("fuse_positions", function);
  // Before tiles are split, which forgets what was dead.
  mask_dead(function);
  done("mask_dead", function);
  regroup(function, request, program.grid, program.remarks);
  done("regroup", function);
  merge_exchanges(function, program.remarks);
  done("merge_exchanges", function);
  // After it too, since packing brings blocks' atomics together.
  if (request.options.regroup) merge_atomics(function);
  done("merge_atomics", function);
  pair_blocks(function, request.tiling.paired_axis, program.grid);
  done("pair_blocks", function);
  // Before the schedule, since it changes the types of operands.
  select_narrow_ops(function, request.target);
  done("select_narrow_ops", function);
  return program;
}

Program build(Program program, const Request& request, const Candidate& candidate, Observer done) {
  Function& function = *program.function;
  const Schedule schedule = make_schedule(function, request, program.grid, candidate);
  program.grid = schedule.grid;
  function.body->annotations.set(
      Team{.threads = schedule.threads, .alternates = schedule.alternates});

  // These two come first, because the schedule names ops that later passes copy.
  stage_loads(function, schedule);
  done("stage_loads", function);
  place_operands(function, schedule);
  done("place_operands", function);
  batch_loads(function, request, program.grid, program.remarks);
  done("batch_loads", function);
  // Before the producer gets its copy, so that it fills stages in the order that they are needed.
  pipeline_loops(function, request.facts, candidate.overlap, candidate.unrolls, program.remarks);
  done("pipeline_loops", function);
  // After it, so that the loop over tiles is not pipelined.
  map_grid(function, request.facts.grid, program.grid);
  done("map_grid", function);
  // Before layouts, so that a tile that both sides need has one for each.
  specialize_warps(function, schedule.producer_threads);
  done("specialize_warps", function);
  assign_layouts(function, request, program.grid, candidate.store_slots);
  done("assign_layouts", function);
  // Only layouts tell how long the code is, and only that whether products may run on.
  if (should_roll_elementwise(function)) roll_elementwise(function, program.remarks);
  done("roll_elementwise", function);
  program.is_cut = needs_cuts(function);
  insert_waits(function, program.is_cut         ? Waits::adjacent
                         : candidate.waits_late ? Waits::late
                                                : Waits::at_once);
  done("insert_waits", function);

  // Waits say how long buffers, stages and registers are held. Beside a call through a pointer,
  // the assembler lets no warp reallocate registers.
  program.shared = map_shared_memory(function, request, candidate.blocks_per_sm);
  program.registers = plan_registers(
      function, request.target.reallocates_registers() && !program.is_cut, candidate.blocks_per_sm);
  // The assembler would spill to make room for a second block that cannot come.
  if (2 * program.shared.bytes > request.target.shared_per_sm())
    program.registers.consumers.blocks_per_sm = 1;
  return program;
}

void finish(Program& program, const Request& request, const Estimate& found, Observer done) {
  Function& function = *program.function;
  assign_resources(function, program.shared, program.registers);
  done("assign_resources", function);
  // Only layouts tell which elements a thread has, and it may move a load up.
  if (!program.is_cut) share_overlaps(function, request.facts);
  done("share_overlaps", function);
  // Turns end at waits, and there are none between a turn's ops yet.
  take_turns(function, found.is_balanced, program.remarks);
  done("take_turns", function);
  // Whether two buffers race depends on where they lie.
  insert_barriers(function, request.facts);
  done("insert_barriers", function);
  await_earlier_kernels(function, request.facts);
  done("await_earlier_kernels", function);
  // The models count a run's ops alike in either order.
  if (!program.is_cut) order_elementwise(function);
  done("order_elementwise", function);
  // A rescale that has become part of a run stays as it is. Where the next trip's loads go to
  // registers, the branch costs more than it saves.
  if (request.options.regroup && request.target.has_cp_async()) skip_rescales(function);
  done("skip_rescales", function);
  // So does a product that is summed; and a cut could part it from its factors.
  shorten_reductions(function, request.options.fast_math && !program.is_cut);
  done("shorten_reductions", function);
  // Last, since a section counts its ops.
  if (program.is_cut) cut_into_sections(function, program.remarks);
  done("cut_into_sections", function);
}

void refuse_if_too_large(const Program& program, const Request& request) {
  if (program.shared.bytes <= request.target.shared_per_block) return;
  Location at = program.function->at;
  ir::walk(*program.function->body,
           [&](const Op& op) { at = op.annotations.has<Product>() ? op.at : at; });
  fail(at,
       "the kernel needs {} bytes of shared memory, but a block on sm_{} has {}; use smaller "
       "tiles{}",
       program.shared.bytes, request.target.capability, request.target.shared_per_block,
       request.options.stages > 1 ? " or fewer stages" : "");
}

Estimate estimate(const Program& program, const Request& request) {
  return estimate(*program.function, request, program.registers, program.shared);
}

} // namespace

std::unique_ptr<Tiler> tiler_for(const Function& with_facts, const Request& request) {
  return may_retile(with_facts, request) ? Tiler::of(normalised(with_facts, request), request)
                                         : nullptr;
}

std::unique_ptr<FlatGrid> flat_grid_of(const Function& with_facts, const Request& request) {
  // Whether a launch is unflattened depends on its grid.
  if (!ir::contains_op(*with_facts.body, Opcode::mma) || request.options.batch_invariant ||
      !may_retile(with_facts, request))
    return nullptr;
  auto flat = std::make_unique<FlatGrid>(normalised(with_facts, request));
  return flat->coordinates().empty() ? nullptr : std::move(flat);
}

Lowered lower(const Function& with_facts, const Request& request,
              function_ref<void(StringRef, const std::string&)> on_pass) {
  const auto check = [&](const char* pass, const Function& function) {
    ir::verify(function, pass);
    verify_stages(function, pass);
    if (on_pass) on_pass(pass, ir::print(function));
  };
  Program prepared = prepare(with_facts, request, check);
  const Winner winner = search(*prepared.function, request, [&](const Candidate& candidate) {
    return estimate(build(prepared.copy(), request, candidate, unobserved), request);
  });
  Program program = build(std::move(prepared), request, winner.candidate, check);
  refuse_if_too_large(program, request);
  const Estimate found = estimate(program, request);
  for (const Op* product : found.stalled_products)
    if (const ir::Annotations& loop = product->enclosing_loop()->annotations;
        !loop.has<OverTiles>() && !loop.has<FewTrips>())
      program.remarks.add("the mma at {} is waited for at once: {}", location_text(product->at),
                          program.is_cut ? "the kernel is cut into functions"
                                         : winner.why_no_overlap);
  finish(program, request, found, check);

  Emitted emitted = emit(*program.function, request, program.grid.cluster);
  return {std::move(program.function),
          std::move(program.remarks.lines),
          std::move(emitted.cuda),
          std::move(emitted.symbol),
          {program.grid, program.registers.launched, program.shared.bytes,
           std::move(emitted.tensor_maps), std::move(emitted.parameters)},
          program.is_cut,
          request.target.name_for(program.registers.consumers.registers)};
}

} // namespace tilejit::codegen
