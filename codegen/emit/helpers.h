// The device helpers of codegen/device, which are embedded at build time.
#pragma once

#include "support.h"

namespace tilejit::codegen {

/// The helpers that `code` needs. `instructions` are generated ones, and join those of ptx.cuh.
std::string helpers_for(StringRef code, StringRef instructions);

} // namespace tilejit::codegen
