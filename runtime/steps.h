// Going through the kernels of a Call.
#pragma once

#include "access.h"
#include "support.h"

namespace tilejit::runtime {

using StepVisitor = function_ref<void(const detail::Step&, std::span<const Argument>)>;

/// Visits each step with its arguments. Temporaries are at made-up addresses on `device`, which
/// have the facts of real ones: enough to compile, and not to launch.
void inspect_steps(const Call& call, Device device, StepVisitor visit);

} // namespace tilejit::runtime
