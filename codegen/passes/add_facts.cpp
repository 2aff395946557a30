// Later passes learn about alignment only from the IR, so what the dump shows is all they know.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

Value* with_fact(Builder& b, Value* value, const ir::Input& input, const ArgumentFacts& facts) {
  int divisor = facts.alignment;
  if (input.kind == ir::Input::Kind::extent) divisor = facts.extent_divisor[input.axis];
  if (input.kind == ir::Input::Kind::stride) divisor = facts.stride_divisor[input.axis];
  if (divisor == ArgumentFacts::unit_stride) return b.integer(value->type.dtype, 1);
  return divisor == 1 ? value
                      : b.value(Opcode::assume_div_by, value->type, value, ir::Divisor{divisor});
}

} // namespace

void add_facts(Function& function, const Facts& facts) {
  ir::ValueMap hinted;
  // A tensor's inputs are first used by the view that tracing made of them.
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    const bool declares = op.opcode == Opcode::make_tensor_view && op.parent == function.body &&
                          function.input_of(op.operands[0]) && !hinted.count(op.operands[0]);
    if (declares)
      for (Value* part : op.operands)
        hinted[part] = with_fact(b, part, *function.input_of(part),
                                 facts.arguments[op.get<ir::Parameter>().position]);
    for (Value*& operand : op.operands) operand = ir::mapped(hinted, operand);
    for (Block* region : op.regions)
      for (Value*& yield : region->yields) yield = ir::mapped(hinted, yield);
  });
}

} // namespace tilejit::codegen
