// NVRTC's time grows with the square of a function's length. Two things keep functions short: loops
// over large tiles stay loops, and a long run of ops is cut into sections that it may not inline.
#include "analysis/bit_classes.h"
#include "plan/planning.h"

namespace tilejit::codegen {
namespace {

constexpr int64_t most_instructions = 12000, section_instructions = 2000;

/// A rough count for one thread, without the op's regions.
int64_t instructions_of(const Op& op, const Plan& plan) {
  const int64_t each = (int64_t{1} << working_bits(op)) / plan.threads;
  if (each > plan.most_unrolled || op.kind() == OpKind::rearrange) return 0;
  const bool is_long = MemoryOp::matches(op) || op.opcode == Opcode::scan ||
                       op.opcode == Opcode::div ||
                       (op.kind() == OpKind::elementwise && op.opcode > Opcode::fma);
  const Scratch scratch = plan.scratch.lookup(&op);
  const int64_t rounds = scratch.offsets.bits() ? op.operands[0]->type.bytes() / scratch.bytes : 0;
  return each * ((is_long ? 10 : 1) + 12 * rounds);
}

int64_t instructions_of(const Block& block, const Plan& plan) {
  int64_t total = 0;
  ir::walk(block, [&](const Op& op) { total += instructions_of(op, plan); });
  return total;
}

/// As above, but with regions, and with what the op costs however small its tile.
int64_t length_of(const Op& op, const Plan& plan) {
  constexpr int for_shuffles = 60, for_addresses = 20;
  int64_t length = instructions_of(op, plan);
  if (op.has_combiner())
    length += for_shuffles;
  else if (MemoryOp::matches(op))
    length += for_addresses;
  else if (op.opcode != Opcode::constant && op.kind() != OpKind::rearrange)
    ++length;
  for (const Block* region : op.regions)
    for (const Op* inner : region->ops) length += length_of(*inner, plan);
  return length;
}

/// Returns whether it cut. Sections never nest: the assembler would take that for recursion, and
/// could not size the stack.
bool cut_into_sections(const Block& block, Plan& plan) {
  int64_t total = 0, length = 0;
  for (const Op* op : block.ops) total += length_of(*op, plan);
  if (total <= most_instructions * 3 / 2) return false;
  const Op* first = nullptr;
  for (const Op* op : block.ops) {
    bool holds_sections = false;
    if (op->kind() == OpKind::control)
      for (const Block* region : op->regions) holds_sections |= cut_into_sections(*region, plan);
    if (holds_sections || length >= section_instructions) first = nullptr, length = 0;
    if (holds_sections) continue;
    if (!first) first = op;
    ++plan.sections[first];
    length += length_of(*op, plan);
  }
  return true;
}

} // namespace

void limit_code_size(const Function& function, Plan& plan) {
  // Tensor cores take their operands from registers only.
  plan.most_unrolled = 256;
  if (plan.uses(Engine::wgmma) || plan.uses(Engine::mma_sync)) return;
  plan.most_unrolled = plan.mmas.empty() ? 64 : 128;
  while (plan.most_unrolled > 16 && instructions_of(*function.body, plan) > most_instructions)
    plan.most_unrolled /= 2;

  if (plan.mmas.empty()) cut_into_sections(*function.body, plan);
  if (!plan.sections.empty())
    plan.note("cut into {} functions, to compile in time", plan.sections.size());
}

} // namespace tilejit::codegen
