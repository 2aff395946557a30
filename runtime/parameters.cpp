#include "parameters.h"

namespace tilejit::runtime {
namespace {

TensorMapFields fields_of(const codegen::TensorMapPlan& plan, const Tensor& tensor) {
  TensorMapFields fields{tensor.data(),  tensor.rank(), size_of(tensor.dtype()), {}, {},
                         {1, 1, 1, 1, 1}};
  fields.box[0] = plan.box_columns;
  fields.box[1] = plan.box_rows;
  for (int i = 0; i < fields.rank; ++i) {
    fields.extents[i] = tensor.shape()[plan.axes[i]];
    fields.byte_strides[i] = fields.extents[i] == 1
                                 ? codegen::max_vector_bytes
                                 : tensor.strides()[plan.axes[i]] * fields.element_bytes;
  }
  return fields;
}

} // namespace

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
    encode(next_map, fields_of(plan, launch.tensor(plan.argument)));
    pointers_.push_back(next_map++);
  }
}

uint32_t blocks_to_launch(const codegen::GridPlan& plan, const Launch& launch, int resident) {
  int64_t packs = 1;
  for (int axis = 0; axis < 3; ++axis)
    packs *= ((launch.grid[axis] - 1) >> log2_of(plan.pack[axis])) + 1;
  int64_t parts = plan.parts;
  if (const auto& overhang = plan.overhang) {
    const auto extent = static_cast<int64_t>(launch.input(overhang->extent));
    parts = std::clamp<int64_t>(cdiv(extent, overhang->elements), 1, parts / overhang->parts) *
            overhang->parts;
  }
  if (!plan.persistent) return static_cast<uint32_t>(packs * parts);
  return static_cast<uint32_t>(
      std::min(std::min<int64_t>(packs, resident) * parts, round_up(resident, plan.cluster)));
}

} // namespace tilejit::runtime
