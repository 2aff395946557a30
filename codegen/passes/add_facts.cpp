// Later passes learn about alignment only from the IR, so what the dump shows is all they know.
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// `part` counts the operands of a tensor view: the pointer, the extents and the strides.
Value* with_fact(Builder& b, Value* value, int part, const ArgumentFacts& facts) {
  const int divisor = part == 0            ? facts.alignment
                      : part <= facts.rank ? facts.extent_divisor[part - 1]
                                           : facts.stride_divisor[part - 1 - facts.rank];
  if (divisor == ArgumentFacts::unit_stride) return b.integer(value->type.dtype, 1);
  return divisor == 1 ? value
                      : b.value(Opcode::assume_div_by, value->type, value, ir::Divisor{divisor});
}

/// Whether a view is a whole argument, or a whole tensor of a list.
bool is_whole(const Function& function, const Op& view) {
  const Op* offset = view.operands[0]->defined_by(Opcode::offset_pointer);
  return function.input_of(view.operands[0]) ||
         (offset && offset->operands[1]->defined_by(Opcode::call));
}

} // namespace

void add_facts(Function& function, const Facts& facts) {
  ir::ValueMap hinted;
  // A tensor's parts are first used by the view that tracing made of them.
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (op.opcode == Opcode::make_tensor_view && !hinted.count(op.operands[0]) &&
        is_whole(function, op))
      for (int part = 0; part < count_of(op.operands); ++part)
        hinted[op.operands[part]] = with_fact(b, op.operands[part], part,
                                              facts.arguments[op.get<ir::Parameter>().position]);
    for (Value*& operand : op.operands) operand = ir::mapped(hinted, operand);
    for (Block* region : op.regions)
      for (Value*& yield : region->yields) yield = ir::mapped(hinted, yield);
  });
}

} // namespace tilejit::codegen
