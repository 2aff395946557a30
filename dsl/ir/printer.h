// The IR as text, for people to read.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

/// `annotate` may add a remark to an op's line, such as its layout.
std::string print(const Function& function, function_ref<std::string(const Op&)> annotate = {});

} // namespace tilejit::ir
