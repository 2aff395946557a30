#include "analysis/bit_classes.h"

#include "analysis/products.h"
#include "analysis/uses.h"

namespace tilejit::codegen {

int working_bits(const Op& op) {
  if (op.kind() == OpKind::control) return 0;
  if (llvm::is_contained(ArrayRef<Opcode>({Opcode::reduce, Opcode::to_shared, Opcode::to_fragments,
                                           Opcode::to_token}),
                         op.opcode) ||
      MemoryOp::matches(op))
    return op.operands[0]->type.bits();
  if (!op.results.empty()) return op.result()->type.is_distributed() ? op.result()->type.bits() : 0;
  int bits = 0;
  for (const Value* operand : op.operands) bits = std::max(bits, operand->type.bits());
  return bits;
}

SmallVector<Port, 4> ports_of(const Op& op) {
  if (op.kind() == OpKind::control) return {};
  const int bits = working_bits(op);
  SmallVector<Port, 4> ports;
  const size_t skipped = op.opcode == Opcode::mma ? 2 : mixes_all(op) ? 1 : 0;
  for (Value* operand : llvm::drop_begin(op.operands, skipped))
    if (operand->type.is_distributed())
      ports.push_back({operand, op.kind() == OpKind::rearrange
                                    ? LinearMap::moving(ir::source_bits(op))
                                    : LinearMap::identity(bits)});
  for (Value* result : op.results)
    if (result->type.is_distributed())
      ports.push_back({result, LinearMap::dropping(bits, op.opcode == Opcode::reduce
                                                             ? op.get<ir::IndexBits>().mask
                                                             : 0)});
  return ports;
}

BitClasses::BitClasses(const Function& function,
                       ArrayRef<std::pair<const Op*, const Op*>> aligned) {
  ir::walk(*function.body, [&](const Op& op) { connect(op); });
  for (const auto& [a, b] : aligned)
    for (int i = 0; i < working_bits(*a); ++i)
      classes_.join(nodes_[a].first + i, nodes_[b].first + i);
  classes_.compress();
  reductions_.resize(classes_.getNumClasses());
  pinned_.resize(classes_.getNumClasses());
  ir::walk(*function.body, [&](const Op& op) { mark(op); });

  // A class that one tile has twice, as x[:, None] * x[None, :] has, relates different elements.
  for (const auto& [node, range] : nodes_)
    for (int i = 0; i < range.second; ++i)
      for (int j = 0; j < i; ++j)
        if (of_node(node, i) == of_node(node, j)) pinned_[of_node(node, i)] = true;
}

int BitClasses::of_node(const void* node, int index_bit) const {
  return static_cast<int>(classes_[nodes_.lookup(node).first + index_bit]);
}

unsigned BitClasses::first_of(const void* node, int bits) {
  const auto [entry, added] = nodes_.try_emplace(node, size_, bits);
  if (added) classes_.grow(size_ += bits);
  return entry->second.first;
}

void BitClasses::join(const void* node, const LinearMap& map, const Value* value) {
  const unsigned first = first_of(node, map.bits()), other = first_of(value, value->type.bits());
  for (int i = 0; i < map.bits(); ++i)
    if (map.images[i]) classes_.join(first + i, other + log2_of(map.images[i]));
}

void BitClasses::connect(const Op& op) {
  first_of(&op, working_bits(op));
  for (const Port& port : ports_of(op)) join(&op, port.from_op, port.value);
  if (op.kind() == OpKind::control)
    for_each_carried(op, [&](ArrayRef<Value*> variable) {
      for (const Value* value : variable)
        join(variable[0], LinearMap::identity(value->type.bits()), value);
    });
  if (op.opcode == Opcode::mma) {
    const ProductShape shape(op);
    join(&op, shape.onto_left(), op.operands[0]);
    join(&op, shape.onto_right(), op.operands[1]);
  }
}

void BitClasses::mark(const Op& op) {
  const auto pin = [&](const Value* value, uint32_t mask) {
    for (; mask; mask &= mask - 1) pinned_[of(value, std::countr_zero(mask))] = true;
  };
  const Value* first = op.operands.empty() ? nullptr : op.operands[0];
  switch (op.opcode) {
  case Opcode::reduce:
    for (int i = 0; i < working_bits(op); ++i)
      if (op.get<ir::IndexBits>().mask & bit(i)) reductions_[of(op, i)].push_back(&op);
    return;
  case Opcode::scan: return pin(first, first->type.axis_mask(op.get<ir::ScanAxis>().axis));
  case Opcode::sort_step:
  case Opcode::butterfly: return pin(first, op.get<ir::IndexBits>().mask);
  case Opcode::histogram: pin(op.result(), low_bits(op.result()->type.bits())); [[fallthrough]];
  case Opcode::take: return pin(first, low_bits(first->type.bits()));
  case Opcode::mma:
    pin(first, first->type.axis_mask(first->type.rank() - 1));
    return pin(op.operands[1], op.operands[1]->type.axis_mask(first->type.rank() - 2));
  default: return;
  }
}

uint32_t BitClasses::crossed(const Op& op, int least_bits) const {
  uint32_t mask = 0;
  for (int i = 0; i < working_bits(op); ++i)
    if (is_pinned(of(op, i)) || llvm::any_of(reductions(of(op, i)), [&](const Op* reduce) {
          return working_bits(*reduce) >= least_bits;
        }))
      mask |= bit(i);
  return mask;
}

} // namespace tilejit::codegen
