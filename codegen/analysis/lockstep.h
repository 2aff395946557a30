// Whether several runs of a block can go in lockstep: they must take the same path, and see the
// same views.
#pragma once

#include "common.h"

namespace tilejit::codegen {

/// The values that differ between runs of `block` that differ in `variables`.
DenseSet<const Value*> varying_values(const Function& function, const Block& block,
                                      ArrayRef<Value*> variables);

/// On values that it was not meant for, a `while` may never end, and an assumption be false.
bool may_run_idly(const Op& op);

/// Empty if they can.
std::string why_not_lockstep(const Function& function, const Block& block,
                             ArrayRef<Value*> variables);

} // namespace tilejit::codegen
