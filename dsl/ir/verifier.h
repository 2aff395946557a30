// Checks the rules that opcodes.def states, so that a faulty pass is caught where it ran.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

/// Throws an internal error that names the op and `stage`.
void verify(const Function& function, StringRef stage);

} // namespace tilejit::ir
