// The passes, each in the file of its name. lower.cpp gives their order.
#pragma once

#include "analysis/bit_classes.h"
#include "plan/plan.h"

namespace tilejit::codegen {

/// Evaluates what is constant, and keeps what is uniform as scalars.
void fold(Function& function);
/// Moves what does not change out of loops.
void hoist(Function& function);
/// Computes equal values once.
void share(Function& function);
/// Drops ops and carried values that nothing needs.
void drop_dead(Function& function);
/// All four.
void simplify(Function& function);

/// Turns the regular part of a tile of indices into a window, so that a gather can use vectors.
void fold_indices(Function& function);

/// Makes `block` do the work of several of its runs at once, on a new first axis of its tiles.
struct PackedVariable {
  Value* variable; ///< a scalar that counts runs; afterwards it counts packs
  Value* count;    ///< runs from here on do not exist
  int factor;
};
/// Why the runs of `block` that differ in `variables` cannot go in lockstep; empty if they can.
std::string why_not_pack(const Function& function, const Block& block, ArrayRef<Value*> variables);
/// The first variable takes the lowest bits of the new axis.
void pack(Function& function, Block& block, ArrayRef<PackedVariable> variables);

/// Takes the bit classes `parts` out of every tile; `block_id(part_axis)` then gives their values.
void split(Function& function, const BitClasses& classes, ArrayRef<int> parts);

/// Has a streaming loop issue the loads of several trips before it uses the first.
void batch_loads(Function& function, Plan& plan);

/// Picks an engine for each mma and puts its operands in shared memory, by a ring where it can.
void stage_operands(Function& function, Plan& plan);
/// Lets rings that move in step use one pair of barriers.
void share_barriers(Function& function, Plan& plan);
/// Sends a large load after a loop of products through one of that loop's rings.
void borrow_rings(Function& function, Plan& plan);
/// Computes `block_id` from the CUDA block's number, in a loop if the grid is persistent.
void map_grid(Function& function, Plan& plan);
/// Gives the ring fills to a producer, with a copy of the scalar control flow.
void specialize_warps(Function& function, Plan& plan);

/// Puts off a loop's second product by one trip, so that it overlaps the arithmetic that feeds it.
void rotate_products(Function& function, Plan& plan);
/// Gives each tile a layout, and converts where two disagree.
void assign_layouts(Function& function, Plan& plan);
/// Turns each long run of elementwise ops into one loop over a thread's elements.
void roll_elementwise(Function& function, Plan& plan);
/// Packs each A that wgmma takes from registers.
void pack_fragments(Function& function, Plan& plan);
/// Lets wgmma run on until its result, or the stage that it reads, is needed.
void schedule_mma(Function& function, Plan& plan);
/// Orders accesses to the same shared bytes or global elements by different threads.
void insert_barriers(Function& function, const Plan& plan);

} // namespace tilejit::codegen
