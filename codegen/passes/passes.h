// The passes, most in a file of their name. lower.cpp gives their order, and the reasons for it.
#pragma once

#include "analysis/bit_classes.h"
#include "remarks.h"
#include "schedule/registers.h"
#include "schedule/schedule.h"
#include "schedule/shared_memory.h"

namespace tilejit::codegen {

/// The first step, which the interpreter shares: states the launch's facts as `assume_div_by` on
/// the inputs, and unit strides as constants.
void add_facts(Function& function, const Facts& facts);

/// Evaluates what is constant, and keeps what is uniform as scalars.
void fold(Function& function);
/// Moves what does not change out of loops.
void hoist(Function& function);
/// Computes equal values once.
void cse(Function& function);
/// Drops ops and carried values that nothing needs.
void drop_dead(Function& function);
/// All four.
void simplify(Function& function);

/// Has a loop's products add to the sum that their results were added to.
void accumulate_products(Function& function);
/// Has a loop that totals its trips' reductions reduce once, at its end.
void defer_reductions(Function& function);
/// Drops the parts of masks that only keep an access inside its view.
void drop_edge_masks(Function& function);
/// Turns the regular part of a tile of indices into a window, so that a gather can use vectors.
void fold_indices(Function& function);

/// Puts block ids in place of the coordinates that analysis/flat_grid.h finds.
void unflatten_grid(Function& function);
/// Gives each user of a tile that is made from scalars alone a copy of its own.
void copy_index_tiles(Function& function);
/// Makes one op of each axis's `block_id`, at the very start. Returns them.
std::array<Value*, 3> gather_block_ids(Function& function);

/// Gives free axes the extents that schedule/tiler.h has chosen.
void retile(Function& function, const Tiling& tiling, GridPlan& grid);
/// For each value that the main loop accumulates, where it has each axis of the grid, or -1.
using PartialPlaces = SmallVector<std::array<int, 3>, 2>;
PartialPlaces partial_places(const Function& function);
/// Leaves one of the two kernels by which blocks share the main loop's trips.
void share_trips(Function& function, const Request& request, const PartialPlaces& places,
                 GridPlan& grid);

/// Leaves out the trips at a loop's ends that a mask hides whole, where that changes no result.
void skip_hidden_trips(Function& function, const Request& request, Remarks& remarks);
/// Applies a mask that is made from indices only on the trips where it can hide something.
void guard_masks(Function& function, Remarks& remarks);
/// Moves a scale past a maximum and into the arithmetic after it, which rounds differently.
void fold_scales(Function& function);
/// In a loop, adds a product's scaled result with one rounding.
void fuse_scaled_products(Function& function);
/// Finds a minimum or maximum, and its first position, in one reduction.
void fuse_positions(Function& function);
/// Keeps dead elements out of reductions, scans, products and assertions.
void mask_dead(Function& function);

/// Makes `block` do the work of several of its runs at once, on a new first axis of its tiles.
struct PackedVariable {
  Value* variable; ///< a scalar that counts runs; afterwards it counts packs
  Value* count;    ///< runs from here on do not exist
  int factor;
};
/// The first variable takes the lowest bits of the new axis. All are known after `known_at` ops.
void pack(Function& function, Block& block, ArrayRef<PackedVariable> variables,
          size_t known_at = 0);
/// Puts masks in place of the slices that depend on `ids`.
void unslice(Function& function, const Facts& facts, ArrayRef<Value*> ids);
/// A loop whose trips `test` masks. Until `count_longest`, it has none.
struct RaggedLoop {
  Op *loop, *test;
};
/// Puts masks in place of the branches and trip counts that depend on `ids`, where it can.
SmallVector<RaggedLoop> predicate(Function& function, ArrayRef<Value*> ids, Value* exists);
/// After `pack`: gives each loop as many trips as any block of the pack needs.
void count_longest(Function& function, ArrayRef<RaggedLoop> loops);
/// Takes the bit classes `parts` out of every tile; `block_id(part_axis)` then gives their values.
void split(Function& function, const BitClasses& classes, ArrayRef<int> parts);
/// After a split whose reductions would need a cluster of `parts`: has one block do them in turn.
void walk_parts(Function& function, int parts);
bool can_walk_parts(Function& function, const Facts& facts);
/// Packs and splits as schedule/regroup.h chooses.
void regroup(Function& function, const Request& request, GridPlan& grid, Remarks& remarks);

/// Has a maximum, and the sum of powers relative to it, cross a cluster as one pair.
void merge_exchanges(Function& function, Remarks& remarks);
/// Combines the elements of an atomic that go to one place, if their old values are unused.
void merge_atomics(Function& function);
/// Makes a cluster of each two blocks along `axis`, unless that is -1 or they have been regrouped.
void pair_blocks(Function& function, int axis, GridPlan& grid);

/// Uses the target's instructions for narrow numbers: f16 for products of fp8 where it has none,
/// and conversions and arithmetic on two 16-bit floats at once.
void select_narrow_ops(Function& function, const Target& target);

/// Replaces each staged load with the fill, the reads and the release of a stage.
void stage_loads(Function& function, const Schedule& schedule);
/// Gives each product its instruction, and puts its computed operands where that takes them.
void place_operands(Function& function, const Schedule& schedule);
/// Has a streaming loop issue the loads of several trips before it uses the first.
void batch_loads(Function& function, const Request& request, const GridPlan& grid,
                 Remarks& remarks);
/// Reorders, rotates and unrolls innermost loops as schedule/loop_order.h chooses.
void pipeline_loops(Function& function, const Facts& facts, Overlap overlap, bool unrolls,
                    Remarks& remarks);
/// Computes `block_id` from the CUDA block's number, in a loop if the grid is persistent.
void map_grid(Function& function, const GridFacts& facts, const GridPlan& grid);
/// Gives the fills to a producer of `threads`, with its own copy of all that they need.
void specialize_warps(Function& function, int threads);

/// Gives each tile a layout, and converts where two disagree.
void assign_layouts(Function& function, const Request& request, const GridPlan& grid,
                    int store_slots);
/// Turns each long run of elementwise ops into one loop over a thread's elements.
void roll_elementwise(Function& function, Remarks& remarks);
/// Takes one element after another through each long run whose steps would not fit the registers.
void order_elementwise(Function& function);
/// Lets a warp leave its accumulator alone on a trip that would scale it by 1.
void skip_rescales(Function& function);
/// Marks the reductions that need only one lane's value, and if `may_fuse`, the sums of products.
void shorten_reductions(Function& function, bool may_fuse);
enum class Waits : std::uint8_t {
  late, ///< where the result, its registers or the stages that it reads are needed
  at_once,
  adjacent ///< at once, and the operands are packed just before
};
/// Starts each wgmma asynchronously, and waits for it.
void insert_waits(Function& function, Waits waits);
/// Writes the places of buffers and rings, and each team's registers, into the IR.
void assign_resources(Function& function, const SharedMap& shared, const RegisterPlan& registers);
/// Has a thread fetch only once the elements that its loads have in common.
void share_overlaps(Function& function, const Facts& facts);
/// Has warpgroups take turns on the tensor cores: with alternate tiles if the schedule says so, and
/// else, if `within_loops`, with each trip's products.
void take_turns(Function& function, bool within_loops, Remarks& remarks);
/// Orders accesses to the same shared bytes or global elements by different threads.
void insert_barriers(Function& function, const Facts& facts);
/// Marks where a kernel that starts early waits for those before it.
void await_earlier_kernels(Function& function, const Facts& facts);
/// Marks the runs of ops that are functions of their own.
void cut_into_sections(Function& function, Remarks& remarks);

inline Value* is_positive(Builder& b, Value* count) {
  return b.binary(Opcode::lt, b.integer(count->type.dtype, 0), count);
}
/// The elements along an axis that has a new tile.
Value* length_of(Builder& b, const GridPlan::Retiled& along, DType dtype);
/// How many there are along an axis of the grid, before any are packed.
Value* logical_blocks(Builder& b, const GridPlan& grid, int axis, DType dtype);

/// Leaves out the elements of an access where `mask` is false.
inline void add_mask(Builder& b, Op& access, Value* mask) {
  if (MemoryOp(access).mask())
    mask = b.binary(Opcode::bit_and, access.operands.pop_back_val(), mask);
  access.operands.push_back(mask);
}

/// Has a loop's counter start at `first`, once replacements are followed. Returns the new counter.
inline Value* start_counting_at(Function& function, Op& loop, Value* first) {
  Block& body = loop.body();
  Value* old = body.arguments.pop_back_val();
  const std::vector<Op*> ops = std::exchange(body.ops, {});
  Builder b(function, body, loop.at);
  old->replacement = b.binary(Opcode::add, function.add_argument(body, old->type), first);
  for (Op* op : ops) b.append(*op);
  return old->replacement;
}

/// Takes out all of the kernel's ops but its rings, which last as long as the CUDA block.
std::vector<Op*> take_program(Function& function);
/// Hands a TMA access the starts of the slices that it goes through.
void add_slice_starts(Builder& b, Op& access);

} // namespace tilejit::codegen
