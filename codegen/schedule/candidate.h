// One way to compile a kernel's products and the loads around them: the few choices from which
// everything else follows. The first value of each is the one to start from.
#pragma once

#include "common.h"

namespace tilejit::codegen {

/// What runs beside a loop's products.
enum class Overlap : std::uint8_t {
  as_written,
  products_first, ///< each product starts as early in its trip as it can
  late_products,  ///< those that need another's result run a trip late, beside the next arithmetic
  late_results,   ///< all that follows the first products runs a trip late, beside the next ones
  early_loads,    ///< loads that have no ring are issued a trip ahead
};

struct Candidate {
  /// Computes each product's transpose, so that B is the operand that wgmma can take from
  /// registers.
  bool exchanges = false;
  /// The computed operands that stay in registers, where the instruction allows.
  enum class Registers : std::uint8_t { all, left, chained } in_registers = Registers::all;
  /// Whether warps share out columns even where a product feeds the next.
  bool splits_rows = false;
  /// Whether an operand goes through registers to be turned the way that wgmma needs.
  bool turns_operands = false;
  bool doubles_threads = false;
  /// Lays tiles out for four, and starts no threads for the last, whose elements must all be dead.
  bool three_warpgroups = false;

  /// Two warpgroups take alternate tiles, where the tiling asks for that.
  bool may_alternate = true;
  Overlap overlap = Overlap::as_written;
  /// Two trips in one, so that each has registers and buffers of its own.
  bool unrolls = false;
  /// Leaves registers and shared memory for this many.
  int blocks_per_sm = 1;

  // The rest is given up, in this order, when shared memory runs short.
  int store_slots = 2; ///< the boxes that a warp may have on their way out by TMA; 0 stores plainly
  bool waits_late = true;
  enum class Staging : std::uint8_t { all, operands, none } staging = Staging::all;

  bool operator==(const Candidate&) const = default;
};

} // namespace tilejit::codegen
