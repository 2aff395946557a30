#include "analysis/flat_grid.h"

#include "analysis/integers.h"
#include "ir/evaluate.h"

#include <llvm/ADT/BitVector.h>

namespace tilejit::codegen {
namespace {

constexpr int64_t most_blocks = 1 << 20;

} // namespace

FlatGrid::FlatGrid(const Function& function) : function_(function) {
  // A block is known by where it writes its largest tile.
  const Op* output = nullptr;
  Values sources;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::block_id) sources.push_back(op.result());
    if (MemoryOp::matches(op) && MemoryOp(op).writes() &&
        (!output || MemoryOp(op).tile().size() > MemoryOp(*output).tile().size()))
      output = &op;
  });
  if (!output) return;
  const MemoryOp access(*output);
  // The tile's own axes come first, and then the batch.
  for (const bool is_spanned : {true, false})
    for (int axis = 0; axis < access.view().rank(); ++axis) {
      if ((access.span(axis) > 1) != is_spanned) continue;
      Value* index = unscaled(access.indices()[axis]);
      if (const int place = add(index);
          place >= 0 && steps_[place].varies && !llvm::is_contained(coordinates_, index))
        coordinates_.push_back(index);
    }

  for (int axis = 0; axis < 3; ++axis)
    sources.push_back(function.find_input(ir::Input::Kind::num_blocks, 0, axis));
  const Uses uses(function);
  DenseSet<const Value*> seen;
  if (coordinates_.size() > 3 ||
      llvm::all_of(coordinates_, [](const Value* x) { return x->defined_by(Opcode::block_id); }) ||
      !llvm::all_of(sources, [&](const Value* x) { return only_gives_coordinates(x, uses, seen); }))
    coordinates_.clear();
}

int FlatGrid::add(const Value* value, int depth) {
  if (const auto found = places_.find(value); found != places_.end()) return found->second;
  places_[value] = -1;
  const Op* op = value->def;
  Step step{value, {}, op && op->opcode == Opcode::block_id};
  const bool is_known = op ? step.varies || value->constant() || ir::is_primitive(op->opcode)
                           : function_.input_of(value) != nullptr;
  if (!is_known || !value->type.is_scalar() || depth == 0) return -1;
  for (const Value* operand : op ? ArrayRef<Value*>(op->operands) : ArrayRef<Value*>()) {
    if (step.operands.emplace_back(add(operand, depth - 1)) < 0) return -1;
    step.varies |= steps_[step.operands.back()].varies;
  }
  for (const int operand : step.operands)
    steps_[operand].is_in_key |= step.varies && !steps_[operand].varies;
  steps_.push_back(step);
  return places_[value] = count_of(steps_) - 1;
}

bool FlatGrid::only_gives_coordinates(const Value* value, const Uses& uses,
                                      DenseSet<const Value*>& seen) const {
  if (llvm::is_contained(coordinates_, value) || !seen.insert(value).second) return true;
  return llvm::all_of(uses.of(value), [&](const Uses::Use& use) {
    const auto place = use.op->results.empty() ? places_.end() : places_.find(use.op->result());
    return place != places_.end() && place->second >= 0 &&
           only_gives_coordinates(use.op->result(), uses, seen);
  });
}

ir::Bits FlatGrid::evaluate(const Step& step, ArrayRef<ir::Bits> known) {
  if (const std::optional<ir::Bits> constant = step.value->constant()) return *constant;
  SmallVector<ir::Bits, 3> operands;
  for (const int operand : step.operands) operands.push_back(known[operand]);
  return ir::evaluate(*step.value->def, operands);
}

FlatGrid::Key FlatGrid::key(function_ref<ir::Bits(const ir::Input&)> input) const {
  Key key;
  for (int axis = 0; axis < 3; ++axis) key.push_back(input({ir::Input::Kind::num_blocks, 0, axis}));
  SmallVector<ir::Bits, 64> known;
  try {
    for (const Step& step : steps_) {
      known.push_back(step.varies       ? 0
                      : step.value->def ? evaluate(step, known)
                                        : input(*function_.input_of(step.value)));
      if (step.is_in_key) key.push_back(known.back());
    }
  } catch (const Error&) {
    return {};
  }
  return key;
}

std::optional<std::array<int64_t, 3>> FlatGrid::box(const Key& key) const {
  using Point = std::array<ir::Bits, 3>;
  if (key.empty() || key[0] * key[1] * key[2] > most_blocks) return std::nullopt;
  const ir::Bits blocks = key[0] * key[1] * key[2];
  std::vector<ir::Bits> known(steps_.size());
  const ir::Bits* next = key.begin() + 3;
  for (auto [step, bits] : llvm::zip(steps_, known)) bits = step.is_in_key ? *next++ : 0;

  std::vector<Point> points(blocks);
  Point box = {1, 1, 1};
  try {
    for (ir::Bits block = 0; block < blocks; ++block) {
      const Point id = {block % key[0], block / key[0] % key[1], block / key[0] / key[1]};
      for (auto [step, bits] : llvm::zip(steps_, known))
        if (step.varies)
          bits = step.operands.empty() ? id[step.value->def->get<ir::GridAxis>().axis]
                                       : evaluate(step, known);
      for (auto [coordinate, at, extent] : llvm::zip(coordinates_, points[block], box)) {
        at = known[places_.lookup(coordinate)];
        if (at >= blocks) return std::nullopt;
        extent = std::max(extent, at + 1);
      }
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  if (box[0] * box[1] * box[2] != blocks) return std::nullopt;
  llvm::BitVector reached(blocks);
  for (const Point& at : points) reached.set(at[0] + box[0] * (at[1] + box[1] * at[2]));
  if (!reached.all()) return std::nullopt;
  return {{int64_t(box[0]), int64_t(box[1]), int64_t(box[2])}};
}

} // namespace tilejit::codegen
