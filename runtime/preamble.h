// The kernels that run before a launch's own where the Tiler finds that faster: copies of operands
// into aligned rows, and scans for infinities.
#pragma once

#include "planner.h"
#include "tilejit/call.h"

namespace tilejit::runtime {

Call after_preamble(const Kernel& kernel, const Grid& grid, std::span<const Argument> arguments,
                    Preamble preamble);

/// `call`, with each launch that would have a preamble on `device` replaced by its steps.
Call with_preambles(const Call& call, Device device);

/// Copies by a kernel, which is fastest where the last axis has the smallest stride.
Call copying(const Tensor& to, const Tensor& from, Location at);

} // namespace tilejit::runtime
