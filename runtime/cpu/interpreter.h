// Runs the IR as it was traced, a block at a time. It is the meaning of the language: generated
// code is tested against it, and it reports the mistakes that a GPU would pass over.
#pragma once

#include "arguments.h"

namespace tilejit::runtime {

void interpret(const ir::Function& function, const Launch& launch, bool check_races);

} // namespace tilejit::runtime
