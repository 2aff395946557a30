#include "analysis/misaligned.h"

#include "target/target.h"

namespace tilejit::codegen {
namespace {

/// Whether a pointer or a stride is put to no use but to make a view.
bool only_makes_views(const Value* value, const Uses& uses) {
  return llvm::all_of(uses.of(value), [&](const Uses::Use& use) {
    return use.op->opcode == Opcode::make_tensor_view ||
           (use.op->opcode == Opcode::assume_div_by && only_makes_views(use.op->result(), uses));
  });
}

bool may_be_copied(const Function& function, int argument, const Uses& uses) {
  return llvm::all_of(llvm::zip(function.inputs, function.body->arguments), [&](const auto& both) {
    const auto& [input, value] = both;
    const bool is_address =
        input.kind == ir::Input::Kind::pointer || input.kind == ir::Input::Kind::stride;
    return !is_address || input.argument != argument || only_makes_views(value, uses);
  });
}

/// 0 for a tensor with no rows to align.
int row_alignment(const ArgumentFacts& tensor) {
  const ArrayRef<std::uint8_t> divisors(tensor.stride_divisor.data(), tensor.rank);
  if (llvm::count(divisors, ArgumentFacts::unit_stride) != 1 ||
      tensor.flags & ArgumentFacts::overlaps_itself)
    return 0;
  int bytes = tensor.alignment;
  for (const int divisor : divisors)
    if (divisor) bytes = std::min(bytes, divisor * size_of(tensor.dtype));
  return bytes;
}

} // namespace

SmallVector<MisalignedOperand, 2> misaligned_operands(const Function& function, const Facts& facts,
                                                      const FreeAxes& free, const Uses& uses) {
  SmallVector<MisalignedOperand, 2> found;
  const MemoryAnalysis memory(function, facts);
  for (const Op* op : memory.accesses) {
    const MemoryOp load(*op);
    const int argument = load.view().argument(), bytes = row_alignment(facts.arguments[argument]);
    if (!free.loop || !op->is_inside(*free.loop) || bytes == 0 || bytes == max_vector_bytes ||
        !memory.is_read_only(load) || !may_be_copied(function, argument, uses))
      continue;
    MisalignedOperand& operand =
        found.emplace_back(MisalignedOperand{argument, bytes, load.tile().live_size(), 0});
    for (int axis = 0; axis < stepped_axes; ++axis)
      if (free.axes[axis].dependents.contains(op->result())) operand.moves_along |= 1 << axis;
  }
  return found;
}

} // namespace tilejit::codegen
