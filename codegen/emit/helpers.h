// The device helpers of codegen/device, which are embedded at build time.
#pragma once

#include "support.h"

#include <llvm/ADT/StringSet.h>

namespace tilejit::codegen {

/// The identifiers in `code`, outside comments and string literals.
llvm::StringSet<> identifiers_in(StringRef code);

/// The helpers that `code` needs. `instructions` are generated ones, and join those of ptx.cuh.
std::string helpers_for(StringRef code, StringRef instructions);

} // namespace tilejit::codegen
