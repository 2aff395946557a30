// The IR as text.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

std::string print(const Function& function);

} // namespace tilejit::ir
