// NVRTC's time grows with the square of a function's length. Three things keep functions short:
// long runs of elementwise ops become loops, loops over large tiles stay loops, and what is still
// too long is cut into sections that NVRTC may not inline.
#pragma once

#include "schedule/annotations.h"

namespace tilejit::codegen {

/// A rough count.
int instructions_an_element(const Op& op);

/// The fewest threads that can share the work of tiles, and still run straight through it.
int64_t threads_to_unroll(const Function& function);
bool should_roll_elementwise(const Function& function);
/// How many times as long the kernel could be, and still keep its tiles in registers.
int64_t room_to_grow(const Function& function);
/// Tiles with more elements a thread get real loops, and so live in local memory.
int most_unrolled(const Function& function);

bool needs_cuts(const Function& function);
/// The first op of each section, and how many it has.
DenseMap<Op*, int> choose_sections(const Function& function);

} // namespace tilejit::codegen
