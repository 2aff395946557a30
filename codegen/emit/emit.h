// Prints a planned function as CUDA C++. Emission decides nothing.
#pragma once

#include "lower.h"

namespace tilejit::codegen {

/// Fills in `cuda`, `symbol` and `parameters`.
void emit(Lowered& lowered);

} // namespace tilejit::codegen
