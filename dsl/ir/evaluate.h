// The meaning of the elementwise ops, shared by constant folding and the interpreter.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

/// One element of the result of `op`. Throws, with its line, on an integer division by zero or a
/// false `assume_div_by`.
Bits evaluate(const Op& op, ArrayRef<Bits> operands);

/// One of the ops from `add` on, whose operands all have the type `dtype`.
Bits evaluate(Opcode opcode, DType dtype, ArrayRef<Bits> operands, MathMode mode = {},
              Location at = {});

} // namespace tilejit::ir
