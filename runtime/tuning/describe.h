// What makes two tuning problems the same.
#pragma once

#include "tilejit/call.h"
#include "tuning/choices.h"

namespace tilejit::runtime {

/// From the GPU's model, and every kernel's name, options, grid, constants and kinds of tensor.
/// Saved keys are made of this text, so a change to it needs a new version of the file's format.
Problem describe_problem(Device device, const std::vector<Call>& candidates);

} // namespace tilejit::runtime
