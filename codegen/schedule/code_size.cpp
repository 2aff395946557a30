#include "schedule/code_size.h"

#include "analysis/bit_classes.h"

namespace tilejit::codegen {
namespace {

/// About here, code that runs straight through gets slower than a loop over local memory.
constexpr int64_t most_instructions = 12000;
/// In the units of `length_of`.
constexpr int64_t longest_uncut = 2400, section_length = 250;

/// A rough count, for one thread, of the instructions that unrolling makes.
int64_t unrolled_instructions(const Block& block, int most_unrolled) {
  int64_t total = 0;
  ir::walk(block, [&](const Op& op) {
    const int64_t each = (int64_t{1} << working_bits(op)) / team_of(*op.parent).threads;
    if (each > most_unrolled) return;
    const Scratch* scratch = op.annotations.find<Scratch>();
    const int64_t rounds =
        scratch && scratch->offsets.bits() ? op.operands[0]->type.bytes() / scratch->bytes : 0;
    total += each * (instructions_an_element(op) + 12 * rounds);
  });
  return total;
}

int64_t length_of(const Block& block);

/// In additions. The size of a tile does not count: NVRTC's time is only linear in that, and the
/// larger the tiles that pass between sections, the more a cut costs at run time.
int64_t length_of(const Op& op) {
  constexpr int for_product = 8, for_exchange = 8, discount_in_map = 8;
  int64_t length = instructions_an_element(op);
  if (op.annotations.has<Product>()) length += for_product;
  if (op.has_combiner() || op.annotations.has<Scratch>()) length += for_exchange;
  for (const Block* region : op.regions)
    length += length_of(*region) / (op.opcode == Opcode::map ? discount_in_map : 1);
  return length;
}

int64_t length_of(const Block& block) {
  int64_t total = 0;
  for (const Op* op : block.ops) total += length_of(*op);
  return total;
}

/// Returns whether it cut. Sections never nest: the assembler would take that for recursion, and
/// could not size the stack.
bool cut(const Block& block, DenseMap<Op*, int>& sections) {
  if (length_of(block) <= 2 * section_length) return false;
  Op* first = nullptr;
  int64_t length = 0;
  bool is_in_product = false;
  for (Op* op : block.ops) {
    if (op->opcode == Opcode::make_ring) continue;
    bool holds_sections = false;
    if (op->kind() == OpKind::control)
      for (const Block* region : op->regions) holds_sections |= cut(*region, sections);
    if (holds_sections || (length >= section_length && !is_in_product)) first = nullptr, length = 0;
    if (holds_sections) continue;
    if (!first) first = op;
    ++sections[first];
    // Fragments and tokens are registers, and cannot pass to another function.
    is_in_product = llvm::any_of(op->results, [](const Value* result) {
      return result->type.kind == Type::Kind::fragments || result->type.kind == Type::Kind::token;
    });
    length += length_of(*op);
  }
  return true;
}

/// Tensor cores take their operands from registers only.
bool must_unroll(const Function& function) {
  return ir::contains_op(*function.body, [](const Op& op) {
    return runs_on(op, Engine::wgmma) || runs_on(op, Engine::mma_sync);
  });
}

int most_in_registers(const Function& function) {
  return must_unroll(function) ? 256 : ir::contains_op(*function.body, Opcode::mma) ? 128 : 64;
}

} // namespace

int instructions_an_element(const Op& op) {
  if (op.opcode == Opcode::constant || op.kind() == OpKind::rearrange) return 0;
  if (op.opcode == Opcode::sort_step) return 2;
  if (op.opcode == Opcode::map) return count_of(op.operands) + count_of(op.results);
  const bool is_long = MemoryOp::matches(op) || op.opcode == Opcode::scan ||
                       op.opcode == Opcode::div ||
                       (op.kind() == OpKind::elementwise && !ir::is_primitive(op.opcode));
  return is_long ? 10 : 1;
}

int64_t threads_to_unroll(const Function& function) {
  int64_t total = 1;
  ir::walk(*function.body, [&](const Op& op) {
    total += int64_t{instructions_an_element(op)} << working_bits(op);
  });
  // Near the limit, the assembler overlaps so many elements that it spills.
  return padded(cdiv(2 * total, most_instructions));
}

bool should_roll_elementwise(const Function& function) {
  return unrolled_instructions(*function.body, most_in_registers(function)) > most_instructions;
}

int64_t room_to_grow(const Function& function) {
  return most_instructions /
         (unrolled_instructions(*function.body, most_in_registers(function)) + 1);
}

int most_unrolled(const Function& function) {
  int most = most_in_registers(function);
  while (!must_unroll(function) && most > 16 &&
         unrolled_instructions(*function.body, most) > most_instructions)
    most /= 2;
  return most;
}

bool needs_cuts(const Function& function) { return length_of(*function.body) > longest_uncut; }

DenseMap<Op*, int> choose_sections(const Function& function) {
  DenseMap<Op*, int> sections;
  cut(*function.body, sections);
  return sections;
}

} // namespace tilejit::codegen
