// How each staged load is copied: by TMA where it is a few large boxes, by cp.async where it has
// vectors of 4 bytes, and otherwise through the producer's registers.
#include "schedule/steps.h"
#include "schedule/tma.h"

namespace tilejit::codegen {
namespace {

/// TMA starts a box in the time that these bytes take to arrive.
constexpr int bytes_a_box_costs = 2048;

/// Rows follow memory. If the load is an operand, they are one of its axes, as tensor cores need.
SharedLayout arrange(const Survey& survey, const Op& load, const Addressing& addressing) {
  const Type& type = load.result()->type;
  const int element_bytes = size_of(type.dtype);
  const ArrayRef<uint32_t> order = addressing.order,
                           vector = order.take_front(std::max(addressing.vector_bits, 1));
  for (const LoadedOperand& operand : survey.operands_from(load)) {
    const MatrixBits bits(operand.product->operands[operand.position]->type);
    const auto in_load = [&](ArrayRef<uint32_t> axis) {
      return LinearMap{{axis.begin(), axis.end()}}.then(operand.to_load).images;
    };
    const SmallVector<uint32_t, 12> rows = in_load(bits.rows), columns = in_load(bits.columns);
    for (const auto& [inner, outer] : {std::tie(columns, rows), std::tie(rows, columns)})
      if (!inner.empty() && !outer.empty() &&
          ArrayRef<uint32_t>(inner).take_front(vector.size()) == vector)
        return SharedLayout::swizzled(inner, outer, type.bits(), element_bytes);
  }
  const size_t row_bits = addressing.contiguous_bits;
  if (order.size() < row_bits + 3) return SharedLayout::in_order(order, element_bytes);
  return SharedLayout::swizzled(order.take_front(row_bits), order.drop_front(row_bits), type.bits(),
                                element_bytes);
}

/// Whether nothing needs the load but as tf32.
bool is_only_rounded(const Survey& survey, const Value* value) {
  return value->type.dtype == f32 && llvm::all_of(survey.uses.of(value), [&](const Uses::Use& use) {
           if (use.op->kind() == OpKind::rearrange)
             return is_only_rounded(survey, use.op->result());
           return use.op->opcode == Opcode::cast && use.op->result()->type.dtype == tf32;
         });
}

void trim(Boxes& boxes, const MemoryOp& load) {
  const Unpadded* unpadded = load.op.annotations.find<Unpadded>();
  if (!unpadded || boxes.map.sliced) return;
  const int side =
      static_cast<int>(llvm::find(boxes.map.axes, unpadded->axis) - boxes.map.axes.begin());
  boxes.trimmed = side;
  boxes.shrinks =
      side > 0 && load.window().steps[unpadded->axis] % boxes.map.box[side] == 0 &&
      llvm::all_of(llvm::drop_begin(boxes.map.box, side + 1), [](int n) { return n == 1; });
}

Copy plan_copy(const Survey& survey, Copy copy) {
  const MemoryOp load(*copy.load);
  const Addressing addressing = survey.memory.addressing(load);
  if (size_of(load.tile().dtype) << addressing.vector_bits < 4) {
    copy.layout = arrange(survey, load.op, survey.memory.widened(load));
    return copy;
  }
  copy.engine = CopyEngine::cp_async;
  copy.layout = arrange(survey, load.op, addressing);

  // cp.async can leave out whole vectors, which saves an operand its way through registers.
  const bool keeps_mask =
      load.mask() && !copy.leaves_padding && load.padding() == 0 &&
      !survey.operands_from(load.op).empty() &&
      llvm::none_of(ArrayRef<uint32_t>(addressing.order).take_front(addressing.vector_bits),
                    [&](uint32_t index_bit) {
                      return survey.memory.integers.varying(load.mask()) & index_bit;
                    });
  copy.leaves_padding = load.padding() != 0 || (load.mask() && !keeps_mask);
  if (!survey.target.has_tma()) return copy;
  const BoxesOrWhyNot boxes = keeps_mask ? BoxesOrWhyNot{{}, "TMA takes no mask"}
                                         : plan_boxes(load, survey.memory, copy.layout);
  copy.limit = boxes.obstacle;
  if (!boxes.obstacle.empty()) return copy;
  copy.engine = CopyEngine::tma;
  copy.boxes = boxes.boxes;
  trim(*copy.boxes, load);
  copy.boxes->map.rounds_to_tf32 = is_only_rounded(survey, load.op.result());
  return copy;
}

/// A fill may have as many boxes as its bytes pay for. The smallest go to cp.async.
void limit_boxes(Fill& fill) {
  const auto count = [](const Copy& copy) {
    return copy.boxes ? count_of(copy.boxes->live_corners(MemoryOp(*copy.load).tile())) : 0;
  };
  for (;;) {
    int spare = 0;
    Copy* smallest = nullptr;
    for (Copy& copy : fill.copies) {
      spare += copy.bytes() - count(copy) * bytes_a_box_costs;
      if (copy.boxes &&
          (!smallest || copy.bytes() / count(copy) < smallest->bytes() / count(*smallest)))
        smallest = &copy;
    }
    if (spare >= 0 || !smallest) return;
    smallest->limit =
        fmt::format("TMA is slower with boxes of {} bytes", smallest->bytes() / count(*smallest));
    smallest->engine = CopyEngine::cp_async;
    smallest->boxes.reset();
  }
}

/// Both blocks of a pair must make the same fills in the same order.
void choose_multicasts(const Survey& survey, Schedule& schedule) {
  const DenseSet<const Value*> own =
      survey.uses.dependents(block_ids_along(*survey.function.body, GridPlan::part_axis));
  if (llvm::any_of(schedule.fills,
                   [&](const Fill& fill) { return is_steered_by(*fill.copies[0].load, own); }))
    return;
  for (Fill& fill : schedule.fills)
    for (Copy& copy : fill.copies)
      if (copy.boxes && copy.load->enclosing_loop())
        copy.boxes->multicasts = !own.contains(copy.load->result());
}

} // namespace

void choose_copies(const Survey& survey, Schedule& schedule) {
  for (Fill& fill : schedule.fills) {
    for (Copy& copy : fill.copies) copy = plan_copy(survey, copy);
    limit_boxes(fill);
  }
  if (schedule.grid.paired_axis >= 0) choose_multicasts(survey, schedule);
}

} // namespace tilejit::codegen
