// The instruction of each product, and where it finds its operands. One that is a load is read from
// its stage. One that is computed stays in registers if the instruction can take it from there, and
// is otherwise written to scratch.
#include "analysis/freshness.h"
#include "schedule/steps.h"

namespace tilejit::codegen {
namespace {

using Place = Operand::Place;

/// Empty if tensor cores can do it.
std::string why_scalar(const ProductShape& shape, const Survey& survey) {
  const int64_t words = shape.dtype == f64 ? 2 : 1;
  const int64_t held =
      words * shape.batches() * std::max<int64_t>(shape.m(), 16) * std::max<int64_t>(shape.n(), 8);
  const int warps = survey.options.warps;
  if (!survey.target.has_tensor_cores(shape.dtype))
    return fmt::format("the target's tensor cores take no {}", shape.dtype);
  if (shape.k() < product_step(shape.dtype))
    return fmt::format("tensor cores need {} bytes along K",
                       product_step(shape.dtype) * shape.element_bytes);
  if (std::max(shape.m(), shape.n()) < 8) return "tensor cores need 8 rows or 8 columns";
  if ((held > max_accumulator && (words > 1 || !fits_registers(shape.type, survey.target))) ||
      (warps && held / (warps * int64_t{warp_size}) > 256))
    return "the accumulator does not fit in registers";
  return "";
}

/// Whether the elements of a row were neighbours, where the tile was loaded or made.
bool lies_by_rows(const Value* tile, const MemoryAnalysis& memory) {
  const uint32_t columns = tile->type.axis_mask(tile->type.rank() - 1);
  const Rearranged found = look_through_rearranges(tile);
  uint32_t nearest = 1;
  if (const Op* load = found.source->defined_by(Opcode::tile_load);
      load && found.source->type.bits())
    nearest = memory.addressing(MemoryOp(*load)).order[0];
  const uint32_t place = found.to_source.inputs_reaching(nearest);
  return !place || place & columns;
}

DenseSet<const Op*> copied_loads(const Schedule& schedule) {
  DenseSet<const Op*> loads;
  for (const Fill& fill : schedule.fills)
    for (const Copy& copy : fill.copies) loads.insert(copy.load);
  return loads;
}

class EngineChooser {
public:
  EngineChooser(const Survey& survey, const Schedule& schedule)
      : survey_(survey),
        freshness_(*survey.function.body, survey.positions, copied_loads(schedule)) {
    for (const Fill& fill : schedule.fills)
      for (const Copy& copy : fill.copies)
        for (const LoadedOperand& operand : survey.operands_from(*copy.load))
          if (!copy.leaves_padding &&
              (!operand.is_rounded || (copy.boxes && copy.boxes->map.rounds_to_tf32)))
            staged_[{operand.product, operand.position}] = {
                Place::stage, copy.layout.viewed(operand.to_load), copy.load};
    for (const Op* load : llvm::make_first_range(schedule.unstaged))
      unstaged_.insert(load->result());
    Values results;
    for (const Op* product : survey.products) results.push_back(product->result());
    chained_ = survey.uses.dependents(results);
  }

  ProductPlan choose(const Op& op) const {
    const std::string obstacle = why_scalar(ProductShape(op), survey_);
    const bool exchanged =
        survey_.candidate.exchanges && why_scalar(ProductShape(op, true), survey_).empty();
    const ProductShape shape(op, exchanged);
    ProductPlan plan{
        {obstacle.empty() || exchanged ? Engine::mma_sync : Engine::fma, exchanged, {}},
        {staged_.lookup({&op, 0}), staged_.lookup({&op, 1})},
        "scalar multiply-adds: " + obstacle};
    Operand &left = plan.operands[exchanged], &right = plan.operands[!exchanged];
    Engine& engine = plan.product.engine;

    const bool left_suits =
        left.place != Place::stage ||
        Descriptor::of(left.layout, shape.left.columns, shape.left.rows, shape.element_bytes);
    const bool right_suits =
        right.place != Place::stage ||
        Descriptor::of(right.layout, shape.right.rows, shape.right.columns, shape.element_bytes);
    const bool could_be_wgmma = engine == Engine::mma_sync &&
                                survey_.target.has_wgmma(shape.dtype) && shape.m() >= 64 &&
                                shape.n() >= 8 && shape.batches() == 1 &&
                                (!survey_.options.warps || survey_.options.warps >= 4);
    if (could_be_wgmma && ((left_suits && right_suits) || survey_.candidate.turns_operands)) {
      engine = Engine::wgmma;
      if (!left_suits) left = {};
      if (!right_suits) right = {};
    }

    if (left.place != Place::stage)
      left = computed(op, op.operands[exchanged], shape, engine, true, exchanged);
    if (right.place != Place::stage)
      right = computed(op, op.operands[!exchanged], shape, engine, false, exchanged);
    if (engine != Engine::fma) plan.remark = engine == Engine::wgmma ? "wgmma" : "mma.sync";
    if (exchanged) plan.remark += ", with its operands exchanged";
    if (could_be_wgmma && engine != Engine::wgmma)
      plan.remark +=
          ": wgmma needs operands that lie along K, or have 16 bits and rows of 32 bytes";
    return plan;
  }

private:
  bool is_unstaged(const Value* tile) const {
    const Value* source = look_through_rearranges(tile).source;
    const Op* op = source->def;
    const bool converts = op && op->kind() == OpKind::elementwise && op->operands.size() == 1;
    return converts ? is_unstaged(op->operands[0]) : unstaged_.contains(source);
  }

  Operand computed(const Op& product, const Value* tile, const ProductShape& shape, Engine engine,
                   bool is_left, bool exchanged) const {
    using enum Candidate::Registers;
    const Candidate::Registers wanted = survey_.candidate.in_registers;
    // A load in the layout of a fragment would use little of each sector. And ptxas 13.0 may give
    // away the registers of a wgmma's operand while later trips, or later tiles of a persistent
    // grid, still need them.
    const bool may_stay =
        engine != Engine::fma && !is_unstaged(tile) &&
        (engine != Engine::wgmma || freshness_.is_made_anew(tile, product.enclosing_loop()));
    if (may_stay && (is_left ? wanted != chained || chained_.contains(tile)
                             : wanted == all && engine == Engine::mma_sync))
      return {Place::registers};

    const MatrixBits& bits = is_left ? shape.left : shape.right;
    const ArrayRef<uint32_t> k = is_left ? bits.columns : bits.rows,
                             other = is_left ? bits.rows : bits.columns;
    const bool can_transpose =
        engine == Engine::fma || (shape.element_bytes == 2 && other.size() >= 4);
    const bool lies_along_k = (lies_by_rows(tile, survey_.memory) != exchanged) == is_left;
    const bool k_major = !can_transpose || lies_along_k;
    return {Place::scratch, SharedLayout::swizzled(k_major ? k : other, k_major ? other : k,
                                                   tile->type.bits(), shape.element_bytes)};
  }

  const Survey& survey_;
  DenseMap<std::pair<const Op*, int>, Operand> staged_;
  DenseSet<const Value*> unstaged_, chained_;
  const Freshness freshness_;
};

} // namespace

void choose_engines(const Survey& survey, Schedule& schedule) {
  const EngineChooser chooser(survey, schedule);
  for (const Op* product : survey.products) schedule.products[product] = chooser.choose(*product);
}

} // namespace tilejit::codegen
