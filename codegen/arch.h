// What a target GPU has, and which of its instructions the generator may use.
#pragma once

#include "support.h"

namespace tilejit::codegen {

constexpr int warp_size = 32;
constexpr int lane_bits = 5;
constexpr int max_vector_bytes = 16;
constexpr int sector_bytes = 32;
constexpr int line_bytes = 128;

struct Arch {
  /// `name` is "sm_90a" or the like. `max_sm`, unless 0, rules out newer instructions.
  static Arch named(const std::string& name, int max_sm = 0, Location at = {});

  std::string name;
  int sm = 0; ///< the newest instructions in use: 90 for sm_90a
  int shared_per_block = 0;
  int shared_per_sm = 0;
  int threads_per_sm = 0;
  int blocks_per_sm = 0;

  bool has_cp_async() const { return sm >= 80; }
  bool has_stmatrix() const { return sm >= 90; }
  bool has_tma() const { return sm == 90; }
  bool has_clusters() const { return sm >= 90 && sm < 110; }
  bool has_wgmma() const { return sm == 90 && name == "sm_90a"; }
};

} // namespace tilejit::codegen
