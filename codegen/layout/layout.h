// Which thread holds which element of a tile, and in which register.
//
// Register r of thread t holds element registers(r) ^ threads(t). The low five thread bits are the
// lane, the rest the warp. For a 16 x 64 tile of f16 on 64 threads, 16 bytes at a time:
//
//     registers = {1, 2, 4, 512}               8 neighbours, and the same 8 rows further down
//     threads   = {8, 16, 32, 64, 128, 256}    8 lanes along a row, then 8 rows
//
// Every image is one index bit, and each index bit appears once. A thread bit may also map to 0:
// threads that differ only in such bits hold copies, and the one where they are all 0 is the owner.
#pragma once

#include "analysis/linear_map.h"
#include "target/target.h"

namespace tilejit::codegen {

struct Layout {
  static constexpr char name[] = "layout";

  LinearMap registers;
  LinearMap threads;

  /// One element, held by every thread.
  static Layout scalar(int thread_bits) { return {{}, {SmallVector<uint32_t, 12>(thread_bits)}}; }

  /// The registers that each thread needs.
  int size() const { return 1 << registers.bits(); }
  LinearMap lanes() const { return threads.slice(0, lane_bits); }
  /// The thread bits that only make copies.
  uint32_t copies() const { return low_bits(threads.bits()) & ~threads.inputs_reaching(~0U); }
  /// The layout of the tile whose element map(i) stays where element i is now.
  Layout through(const LinearMap& map) const;
  /// Without the registers that only repeat others.
  Layout distinct() const { return through(LinearMap::identity(31)); }
  /// The same elements in the same threads, with the registers for these index bits first.
  Layout with_first(ArrayRef<uint32_t> index_bits) const;
  /// How many of `index_bits`, from the front, are register bits.
  int leading_in_registers(ArrayRef<uint32_t> index_bits) const;
  std::string text() const;
  void fields(ir::Fields& field) {
    field("registers", registers.images);
    field("threads", threads.images);
  }
  bool operator==(const Layout&) const = default;
};

/// The registers that hold a live element in some thread.
int live_registers(const Layout& layout, const Type& type);

/// For each register of `to`, the register of `from` with the same element. Empty if some element
/// is in another thread.
std::optional<LinearMap> register_map(const Layout& from, const Layout& to);

/// Whether the two differ in their threads only by lane bits that have changed places with register
/// bits, which a few shuffles do.
bool swaps_lanes_with_registers(const Layout& from, const Layout& to);

/// The layout for streaming a tile: `order` lists its index bits from nearest in memory to
/// farthest, and the first `vector_bits` go in registers and the next `following_bits` in
/// lanes. Bits in `crossed`, which a reduction, scan or stencil combines along, stay out of warps
/// and upper lanes where others can take their place.
Layout blocked_layout(ArrayRef<uint32_t> order, int vector_bits, int thread_bits,
                      uint32_t crossed = 0, int following_bits = 3);

} // namespace tilejit::codegen
