// Compiling many launches at once.
#pragma once

#include "planner.h"
#include "step.h"

namespace tilejit::runtime {

/// What a Launch of each step points to.
std::vector<std::vector<Argument>> argument_lists(ArrayRef<Step> steps);

/// The plan of each step's launch, with its kernels compiled and loaded, in parallel.
std::vector<Plan> prepare_all(Device device, ArrayRef<Step> steps, ArrayRef<Launch> launches);

} // namespace tilejit::runtime
