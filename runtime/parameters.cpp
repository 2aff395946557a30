#include "parameters.h"

namespace tilejit::runtime {
namespace {

TensorMapFields fields_of(const codegen::TensorMapPlan& plan, const Tensor& tensor) {
  TensorMapFields fields{tensor.data(),
                         tensor.rank(),
                         size_of(tensor.dtype()),
                         {},
                         {},
                         {1, 1, 1, 1, 1},
                         static_cast<std::uint8_t>(plan.swizzle),
                         type_of(plan, tensor.dtype())};
  for (int i = 0; i < count_of(plan.axes); ++i) {
    fields.box[i] = plan.box[i];
    fields.extents[i] = tensor.shape()[plan.axes[i]];
    fields.byte_strides[i] = fields.extents[i] == 1
                                 ? codegen::max_vector_bytes
                                 : tensor.strides()[plan.axes[i]] * fields.element_bytes;
    if (i == plan.remainder) fields.box[i] = fields.extents[i] % fields.box[i];
    if (!(plan.sliced >> i & 1)) continue;
    fields.extents[fields.rank] = std::exchange(fields.extents[i], fields.box[i]) + 1;
    fields.byte_strides[fields.rank++] = fields.byte_strides[i];
    fields.base = static_cast<char*>(fields.base) - fields.box[i] * fields.byte_strides[i];
  }
  return fields;
}

} // namespace

CUtensorMapDataType type_of(const codegen::TensorMapPlan& plan, DType dtype) {
  if (plan.rounds_to_tf32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (plan.adds)
    return dtype == f16    ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16
           : dtype == bf16 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
                           : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  // Where TMA only moves bits, the size of an element is all that matters.
  static constexpr CUtensorMapDataType by_size[] = {
      CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16, CU_TENSOR_MAP_DATA_TYPE_UINT32,
      CU_TENSOR_MAP_DATA_TYPE_UINT64};
  return by_size[log2_of(size_of(dtype))];
}

PackedParameters::PackedParameters(const codegen::LaunchConfig& config, const Launch& launch,
                                   function_ref<void(void*, const TensorMapFields&)> encode) {
  if (config.tensor_maps.size() > maps_.size()) more_maps_.resize(config.tensor_maps.size());
  TensorMap* next_map = more_maps_.empty() ? maps_.data() : more_maps_.data();
  for (const codegen::KernelParameter& parameter : config.parameters) {
    if (parameter.tensor_map < 0) {
      // Narrower parameters are read from the low bytes.
      pointers_.push_back(&values_.emplace_back(launch.input(parameter.input)));
      continue;
    }
    const codegen::TensorMapPlan& plan = config.tensor_maps[parameter.tensor_map];
    const TensorMapFields fields = fields_of(plan, launch.tensor(plan.argument));
    // With no remainder, the kernel never uses its map.
    if (plan.remainder < 0 || fields.box[plan.remainder])
      encode(next_map, fields);
    else
      std::memset(next_map->bytes, 0, sizeof next_map->bytes);
    pointers_.push_back(next_map++);
  }
}

uint32_t blocks_to_launch(const codegen::GridPlan& plan, const Launch& launch, int resident) {
  int64_t packs = 1;
  for (int axis = 0; axis < 3; ++axis) {
    int64_t blocks = launch.grid[axis];
    if (const auto& along = plan.retiled[axis])
      blocks =
          cdiv(static_cast<int64_t>(launch.input(along->length)) * along->scale, along->extent);
    if (axis == 2 && plan.has_shares) blocks *= launch.workspace.shares;
    packs *= ((blocks - 1) >> log2_of(plan.pack[axis])) + 1;
  }
  int64_t parts = plan.parts;
  if (const auto& overhang = plan.overhang) {
    const auto extent = static_cast<int64_t>(launch.input(overhang->extent));
    parts = std::clamp<int64_t>(cdiv(extent, overhang->elements), 1, parts / overhang->parts) *
            overhang->parts;
  }
  if (!plan.persistent) return static_cast<uint32_t>(packs * parts);
  const int64_t most = round_up(resident, plan.cluster) * plan.waves;
  return static_cast<uint32_t>(std::min(std::min(packs, most) * parts, most));
}

} // namespace tilejit::runtime
