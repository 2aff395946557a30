// Shipping a kernel without tilejit.
#pragma once

#include "tilejit/call.h"

#pragma GCC visibility push(default)
namespace tilejit {

/// Writes `name`.h and `name`.c to `folder`: a C function that launches the first of `variants`
/// whose target and facts suit its arguments, and needs only the CUDA driver. Each variant's CUDA
/// C++ goes beside them.
void export_kernel(const std::string& folder, const std::string& name,
                   const std::vector<CompiledKernel>& variants, Location at = Location::here());

/// The same for a whole call, with its sizes and numbers fixed. The C function takes memory for the
/// temporaries, and then the address of each of `parameters`.
void export_call(const std::string& folder, const std::string& name, const Call& call,
                 const std::vector<Tensor>& parameters, const std::vector<std::string>& archs,
                 Location at = Location::here());

} // namespace tilejit
#pragma GCC visibility pop
