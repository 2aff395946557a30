// The lives of stages and tokens.
#pragma once

#include "common.h"

namespace tilejit::codegen {

/// The stage that a shared tile lies in, or null.
Value* stage_of(const Value* tile);

/// The ring that a stage belongs to.
const Value* ring_holding(const Value* stage);

/// For each ring, the stages that it must have so that the consumers never wait for one that they
/// hold themselves.
DenseMap<const Value*, int> stages_held(const Function& function);

/// Checks that each stage and token is given up exactly once, and not used after that.
void verify_stages(const Function& function, StringRef pass);

} // namespace tilejit::codegen
