// What a GPU has, and which of its instructions a kernel may use. Nothing else in the compiler
// knows an sm number.
#pragma once

#include "support.h"

namespace tilejit::codegen {

constexpr int warp_size = 32;
constexpr int lane_bits = 5;
constexpr int warpgroup_size = 128;
constexpr int max_vector_bytes = 16;
constexpr int sector_bytes = 32;
constexpr int line_bytes = 128;
constexpr int registers_per_sm = 65536;
constexpr int max_registers = 255;
constexpr int wgmma_rate = 2048; ///< f16 multiply-adds that an SM does in a cycle
constexpr int shared_rate = 128; ///< bytes a cycle

/// The most registers that each thread of a block can have. An SM's four schedulers have registers
/// of their own, so threads count in warpgroups.
inline int initial_registers(int threads) {
  return std::min(registers_per_sm / static_cast<int>(round_up(threads, warpgroup_size)) / 8 * 8,
                  max_registers);
}

/// The elements along K of one tensor-core instruction.
inline int product_step(DType dtype) { return std::max(32 / size_of(dtype), 8); }

/// One row of the table of GPUs.
struct Chip {
  int capability; ///< 90 for sm_90a
  int sms;        ///< of a typical card
  int shared_per_block;
  int threads_per_sm;
  int blocks_per_sm;
  int mma_rate;    ///< f16 multiply-adds that an SM does in a cycle, by mma.sync
  int load_rate;   ///< bytes that it gets from the L2 in a cycle
  int memory_rate; ///< its share of those that memory gives

  /// The driver keeps some shared memory for each block, and allots it in units.
  int shared_reserved() const { return capability >= 80 ? 1024 : 0; }
  int shared_unit() const { return capability >= 80 ? 128 : 256; }
  int shared_per_sm() const { return shared_per_block + shared_reserved(); }
};

class Target : public Chip {
public:
  /// `name` is "sm_90a" or the like. `max_sm`, unless 0, rules out newer instructions.
  static Target named(const std::string& name, int max_sm = 0, Location at = {});

  /// This GPU, with the sizes and the instructions of another.
  Target standing_in_for(int sm, int max_sm, Location at) const;

  std::string name;
  /// Reallocating registers takes code for just this GPU.
  std::string name_for(bool reallocates_registers) const;
  /// The capability whose instructions are in use.
  int newest() const { return newest_; }
  /// False for a GPU that the table lacks, which gets the modest sizes that every recent one has.
  bool is_listed = true;

  bool has_cp_async() const { return newest_ >= 80; }
  bool has_stmatrix() const { return newest_ >= 90; }
  bool has_tma() const { return newest_ >= 90; }
  bool has_clusters() const { return newest_ >= 90; }
  bool has_multicast() const { return has_clusters() && capability < 110; }
  bool has_dependent_launch() const { return newest_ >= 90; }
  bool reallocates_registers() const { return newest_ >= 90 && is_listed && name != "sm_90"; }
  bool has_wgmma() const { return newest_ == 90 && name == "sm_90a"; }
  bool has_wgmma(DType dtype) const {
    return has_wgmma() && has_tensor_cores(dtype) && dtype != f64;
  }
  bool has_tensor_cores(DType dtype) const;
  /// The multiply-adds that an SM does in a cycle, by mma.sync.
  double mma_rate_of(DType dtype) const {
    return dtype == f64 ? mma_rate / 12.0 : 2.0 * mma_rate / size_of(dtype);
  }
  /// Whether one instruction adds or multiplies two of these.
  bool has_pair_arithmetic(DType dtype) const {
    return dtype == f16 || (dtype == bf16 && newest_ >= 80);
  }
  /// The most bytes of floats that one instruction adds to memory; 0 if none does.
  int atomic_add_bytes(DType dtype) const {
    if (dtype != f16 && dtype != bf16 && dtype != f32) return 0;
    return newest_ >= 90 ? max_vector_bytes : dtype == bf16 ? 0 : 4;
  }
  bool has_fp8_conversions() const { return newest_ >= 89; }
  /// Whether an mma.sync of this type is really done in f16, which takes more registers.
  bool emulates_mma_sync(DType dtype) const;

private:
  int newest_ = 0;
};

} // namespace tilejit::codegen
