// Ops on two 16-bit floats at once.
#include "emit/emitter.h"

#include <fmt/ranges.h>

namespace tilejit::codegen {

void emit_on_pairs(Emitter& out, const Op& op) {
  const Layout layout = layout_of(op.result());
  // Bytes are converted in the words that they came in, since taking those apart is slow.
  if (const Held bytes = out.held(op.operands[0]); op.opcode == Opcode::half_from_fp8 &&
                                                   layout.size() >= 4 && bytes.registers &&
                                                   bytes.registers->inverse()) {
    const std::string name = out.declare(op.result());
    out.line("{0} half_from_fp8({1} + r, {{{2}[r], {2}[r + 1], {2}[r + 2], {2}[r + 3]}});",
             out.loop(layout.size(), 4), name, bytes.text);
    return out.hold(op.result(), {name, bytes.registers});
  }
  // A thread with one element takes it twice.
  const int count = std::max(layout.size(), 2);
  const bool is_alone = layout.size() == 1;
  SmallVector<std::string> operands;
  for (const Value* operand : op.operands)
    operands.push_back(fmt::format("{{{}, {}}}", out.element(operand, is_alone ? "0" : "r"),
                                   out.element(operand, is_alone ? "0" : "(r + 1)")));
  const std::string name = out.fresh();
  out.line("{} {}[{}];", op.result()->type.dtype, name, count);
  if (is_alone)
    out.line("{}({}, {});", ir::name_of(op.opcode), name, fmt::join(operands, ", "));
  else
    out.line("{} {}({} + r, {});", out.loop(count, 2), ir::name_of(op.opcode), name,
             fmt::join(operands, ", "));
  out.hold(op.result(),
           is_alone ? Held{name + "[0]"} : Held{name, LinearMap::identity(log2_of(count))});
}

} // namespace tilejit::codegen
