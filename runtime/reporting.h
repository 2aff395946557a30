// Completes the report from the assembler's log.
#pragma once

#include "describe.h"
#include "variant.h"

namespace tilejit::runtime {

using codegen::Sample;

/// One for each argument; empty for those that are no tensors.
std::vector<Sample> samples_of(const Launch& launch);
Report make_report(Variant& variant, ArrayRef<Sample> samples, Location called_at);

} // namespace tilejit::runtime
