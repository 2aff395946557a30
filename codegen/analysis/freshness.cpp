#include "analysis/freshness.h"

namespace tilejit::codegen {

Freshness::Freshness(const Block& body, const Positions& positions,
                     const DenseSet<const Op*>& sources)
    : positions_(positions) {
  add(body, sources);
}

bool Freshness::is_made_anew(const Value* tile, const Op* loop) const {
  const int since = origins_.lookup(tile).since;
  return since != only_constants && since >= (loop ? positions_.of(*loop).first : 0);
}

void Freshness::add(const Block& block, const DenseSet<const Op*>& sources) {
  for (const Value* argument : block.arguments)
    if (argument->type.is_distributed()) origins_[argument] = {positions_.of(*block.parent).first};
  for (const Op* op : block.ops) {
    for (const Block* region : op->regions) add(*region, sources);
    const bool is_source = op->opcode == Opcode::mma || op->is_loop() || sources.contains(op);
    for (int i = 0; i < count_of(op->results); ++i) {
      const Origin origin = is_source ? Origin{positions_.of(*op).first} : origin_of(*op, i);
      origins_[op->results[i]] = origin;
    }
  }
}

/// An operand that is constant in places vouches for nothing there.
Freshness::Origin Freshness::combined(ArrayRef<Value*> operands) const {
  Origin result{only_constants, true, true};
  int latest = never;
  for (const Value* operand : operands) {
    const Origin origin = origins_.lookup(operand);
    if (!origin.has_constants) latest = std::max(latest, origin.since);
    result = {std::min(result.since, origin.since), result.has_constants && origin.has_constants,
              result.is_static && origin.is_static};
  }
  if (!result.has_constants) result.since = latest;
  return result;
}

Freshness::Origin Freshness::origin_of(const Op& op, int result) const {
  if (op.opcode == Opcode::constant) return {only_constants, true, true};
  if (op.operands.empty()) return {.is_static = op.opcode == Opcode::iota};
  if (op.opcode == Opcode::if_else)
    return combined({op.control(), op.regions[0]->yields[result], op.regions[1]->yields[result]});
  if (op.opcode != Opcode::select || !origins_.lookup(op.operands[0]).is_static)
    return combined(op.operands);
  // Each register may simply be one side's.
  const Origin a = origins_.lookup(op.operands[1]), b = origins_.lookup(op.operands[2]);
  return {std::min(a.since, b.since), a.has_constants || b.has_constants,
          a.is_static && b.is_static};
}

} // namespace tilejit::codegen
