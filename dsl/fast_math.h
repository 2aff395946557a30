// What KernelOptions::fast_math allows, as a rewrite of the traced IR. The interpreter runs the
// result too, so that it fuses and flushes as a GPU will.
#pragma once

#include "ir/ir.h"

namespace tilejit::dsl {

void apply_fast_math(ir::Function& function);

} // namespace tilejit::dsl
