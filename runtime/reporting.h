// Builds the report from the plan, the assembler's log, and the sizes of real arguments.
#pragma once

#include "variant.h"

namespace tilejit::runtime {

/// What sector counts need to know of a tensor.
struct Sample {
  std::uintptr_t address = 0;
  Shape shape, strides;
};

/// One for each argument; empty for those that are no tensors.
std::vector<Sample> samples_of(const Launch& launch);
Report make_report(Variant& variant, ArrayRef<Sample> samples);

} // namespace tilejit::runtime
