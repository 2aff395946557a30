// What a launch needs to know of a generated kernel.
#pragma once

#include "ir/ir.h"

namespace tilejit::codegen {

/// How logical blocks map to CUDA blocks, which are numbered in one dimension.
struct GridPlan {
  /// The `block_id` axis that counts the parts of a split tile.
  static constexpr int part_axis = 3;

  /// Along an axis with a new tile, the logical blocks are cdiv(length * scale, extent).
  struct Retiled {
    ir::Input length;
    int scale, extent;
  };
  std::array<std::optional<Retiled>, 3> retiled;
  /// Whether the last axis has that many times the input `shares`.
  bool has_shares = false;

  std::array<int, 3> pack = {1, 1, 1}; ///< logical blocks a CUDA block, along each axis
  int parts = 1;                       ///< CUDA blocks a packed tile
  int cluster = 1;                     ///< how many of those share a cluster
  /// If the two parts are neighbours that multicast their loads, the axis that they lie along.
  int paired_axis = -1;
  /// For a tile that may be much longer than its tensor: every `parts` parts cover `elements` more
  /// of this extent, and those past its end are not launched.
  struct Overhang {
    ir::Input extent;
    int64_t elements;
    int parts;
  };
  std::optional<Overhang> overhang;
  SmallVector<int, 4> order = {0, 1, 2}; ///< the axes, fastest first
  /// Whether each CUDA block loops over the work, so that any number of blocks will do.
  bool persistent = false;
  /// Where nobody knows which tiles are long, the chip is filled this many times over. Each wave of
  /// blocks takes half as much as the last, and the hardware starts them on the SMs that are free.
  int waves = 1;
  /// Blocks walk the two fastest axes in bands of this many rows, so that those that run at the
  /// same time share operands in the L2.
  int band_rows = 0;
  /// An axis along which tiles take ever more trips, as under a causal mask, or -1. A persistent
  /// block takes one from each end in turn, so that all get as much to do.
  int uneven_axis = -1;
};

/// The tensor map that a launch makes of one argument. Each list goes by the map's axes.
struct TensorMapPlan {
  int argument = 0;
  SmallVector<int> axes = {}; ///< of the tensor: first those of the box, innermost first
  SmallVector<int> box = {};
  int swizzle = 0;
  /// A mask of the axes that the kernel slices. TMA clips only at the map's own extents, so such an
  /// axis is cut to one box, and a further one, at the end, says where that box lies. To fetch n
  /// rows from row p, a kernel starts at `box - n` on the first and `p + n` on the second.
  int sliced = 0;
  bool rounds_to_tf32 = false;
  bool adds = false; ///< whether a store through it is a sum
  /// An axis along which the box is only what whole boxes leave over of the tensor, or -1.
  int remainder = -1;
  bool operator==(const TensorMapPlan&) const = default;
};

/// One parameter of the generated kernel: an input of the function, or a tensor map.
struct KernelParameter {
  ir::Input input;
  int tensor_map = -1;
};

struct LaunchConfig {
  GridPlan grid;
  int threads = 0;
  int shared_bytes = 0;
  std::vector<TensorMapPlan> tensor_maps;
  std::vector<KernelParameter> parameters;
};

} // namespace tilejit::codegen
