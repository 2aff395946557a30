// NVRTC's time grows with the square of a function's length. Three things keep functions short:
// long runs of elementwise ops become loops, loops over large tiles stay loops, and what is still
// too long is cut into sections that NVRTC may not inline.
#include "passes/passes.h"
#include "plan/planning.h"

namespace tilejit::codegen {
namespace {

/// About here, code that runs straight through gets slower than a loop over local memory.
constexpr int64_t most_instructions = 12000;
/// In the units of `length_of`.
constexpr int64_t longest_uncut = 2400, section_length = 250;

/// A rough count, for one thread, of the instructions that unrolling makes.
int64_t unrolled_instructions(const Block& block, const Plan& plan) {
  int64_t total = 0;
  ir::walk(block, [&](const Op& op) {
    const int64_t each = (int64_t{1} << working_bits(op)) / plan.threads;
    if (each > plan.most_unrolled) return;
    const Scratch scratch = plan.scratch.lookup(&op);
    const int64_t rounds =
        scratch.offsets.bits() ? op.operands[0]->type.bytes() / scratch.bytes : 0;
    total += each * (instructions_an_element(op) + 12 * rounds);
  });
  return total;
}

int64_t length_of(const Block& block, const Plan& plan);

/// In additions. The size of a tile does not count: NVRTC's time is only linear in that, and the
/// larger the tiles that pass between sections, the more a cut costs at run time.
int64_t length_of(const Op& op, const Plan& plan) {
  constexpr int for_product = 8, for_exchange = 8, discount_in_map = 8;
  int64_t length = instructions_an_element(op);
  if (op.opcode == Opcode::mma) length += for_product;
  if (op.has_combiner() || plan.scratch.count(&op)) length += for_exchange;
  for (const Block* region : op.regions)
    length += length_of(*region, plan) / (op.opcode == Opcode::map ? discount_in_map : 1);
  return length;
}

int64_t length_of(const Block& block, const Plan& plan) {
  int64_t total = 0;
  for (const Op* op : block.ops) total += length_of(*op, plan);
  return total;
}

/// Returns whether it cut. Sections never nest: the assembler would take that for recursion, and
/// could not size the stack.
bool cut(const Block& block, Plan& plan) {
  if (length_of(block, plan) <= 2 * section_length) return false;
  const Op* first = nullptr;
  int64_t length = 0;
  for (const Op* op : block.ops) {
    bool holds_sections = false;
    if (op->kind() == OpKind::control)
      for (const Block* region : op->regions) holds_sections |= cut(*region, plan);
    if (holds_sections || length >= section_length) first = nullptr, length = 0;
    if (holds_sections) continue;
    if (!first) first = op;
    ++plan.sections[first];
    length += length_of(*op, plan);
  }
  return true;
}

} // namespace

int instructions_an_element(const Op& op) {
  if (op.opcode == Opcode::constant || op.kind() == OpKind::rearrange) return 0;
  if (op.opcode == Opcode::map) return count_of(op.operands) + count_of(op.results);
  const bool is_long = MemoryOp::matches(op) || op.opcode == Opcode::scan ||
                       op.opcode == Opcode::div ||
                       (op.kind() == OpKind::elementwise && op.opcode > Opcode::fma);
  return is_long ? 10 : 1;
}

void limit_code_size(Function& function, Plan& plan) {
  // Tensor cores take their operands from registers only.
  const bool must_unroll = plan.uses(Engine::wgmma) || plan.uses(Engine::mma_sync);
  const Block& body = *function.body;
  plan.most_unrolled = must_unroll ? 256 : plan.mmas.empty() ? 64 : 128;
  if (unrolled_instructions(body, plan) > most_instructions) roll_elementwise(function, plan);
  while (!must_unroll && plan.most_unrolled > 16 &&
         unrolled_instructions(body, plan) > most_instructions)
    plan.most_unrolled /= 2;

  plan.is_cut = length_of(body, plan) > longest_uncut;
  // Beside a call through a pointer, the assembler lets no warp trade registers.
  if (plan.is_cut) plan.producer_registers = plan.consumer_registers = 0;
}

void cut_into_sections(const Function& function, Plan& plan) {
  if (plan.is_cut && cut(*function.body, plan))
    plan.note("cut into {} functions, to compile in time", plan.sections.size());
}

} // namespace tilejit::codegen
