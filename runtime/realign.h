// Launches on aligned copies of the operands for which the Tiler finds that faster.
#pragma once

#include "tilejit/call.h"

namespace tilejit::runtime {

/// Copies the arguments in the mask `misaligned` to temporaries, and runs the kernel on those.
Call on_aligned_copies(const Kernel& kernel, const Grid& grid, std::span<const Argument> arguments,
                       std::uint64_t misaligned);

/// `call`, with each launch that would make such copies on `device` replaced by its steps.
Call with_aligned_copies(const Call& call, Device device);

/// Copies by a kernel, which is fastest where the last axis has the smallest stride.
Call copying(const Tensor& to, const Tensor& from, Location at);

} // namespace tilejit::runtime
