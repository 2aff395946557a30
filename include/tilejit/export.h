// Shipping a kernel without tilejit.
#pragma once

#include "tilejit/kernel.h"

#pragma GCC visibility push(default)
namespace tilejit {

/// Writes `name`.h and `name`.c to `folder`: a C function that launches the first of `variants`
/// whose target and facts suit its arguments, and needs only the CUDA driver. Each variant's CUDA
/// C++ goes beside them.
void export_kernel(const std::string& folder, const std::string& name,
                   const std::vector<CompiledKernel>& variants, Location at = Location::here());

} // namespace tilejit
#pragma GCC visibility pop
