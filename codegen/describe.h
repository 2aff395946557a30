// The part of a report that the compiler knows; the assembler tells the rest.
#pragma once

#include "lower.h"
#include "tilejit/report.h"

namespace tilejit::codegen {

/// A real argument, by which an access's sectors are counted.
struct Sample {
  std::uintptr_t address = 0;
  Shape shape, strides;
};

Report describe(const Lowered& lowered, const Target& target, ArrayRef<Sample> samples);

} // namespace tilejit::codegen
