// From a launch to what the generated kernel takes: its parameters and its number of blocks.
#pragma once

#include "arguments.h"
#include "launch_config.h"
#include "target/target.h"

#include <cuda.h>

namespace tilejit::runtime {

/// A tensor map before encoding, innermost axis first.
struct TensorMapFields {
  void* base;
  int rank, element_bytes;
  std::array<uint64_t, 5> extents, byte_strides;
  std::array<uint32_t, 5> box;
  std::uint8_t swizzle = 0;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT8;
};

CUtensorMapDataType type_of(const codegen::TensorMapPlan& plan, DType dtype);

class PackedParameters {
public:
  /// `encode` writes a tensor map's 128 bytes.
  PackedParameters(const codegen::LaunchConfig& config, const Launch& launch,
                   function_ref<void(void*, const TensorMapFields&)> encode);
  void** pointers() { return pointers_.data(); }

private:
  struct alignas(128) TensorMap {
    TensorMap() {} // NOLINT(modernize-use-equals-default): encoding fills it, so skip the zeroing
    std::byte bytes[128];
  };
  /// A pointer, extents and strides for each tensor, and the grid and its shares.
  static constexpr int most_values = limits::parameters * (1 + 2 * limits::rank) + 4;
  static constexpr int most_inline_maps = 64;

  std::array<TensorMap, most_inline_maps> maps_;
  std::vector<TensorMap> more_maps_;
  SmallVector<uint64_t, most_values> values_;
  SmallVector<void*, most_values + most_inline_maps> pointers_;
};

/// The CUDA blocks to launch. A persistent kernel gets no more than the `resident` that fit at
/// once.
uint32_t blocks_to_launch(const codegen::GridPlan& plan, const Launch& launch, int resident);

} // namespace tilejit::runtime
