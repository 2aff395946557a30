// What the compiler is asked for, besides the program.
#pragma once

#include "facts.h"
#include "target/target.h"
#include "tilejit/options.h"
#include "tiling.h"

namespace tilejit::codegen {

/// A kernel that runs first, and sets a flag unless some tensors hold only small, finite numbers.
struct Scan {
  uint64_t arguments = 0; ///< a mask of those tensors
  int flag = -1;          ///< the argument that has the flag, as one i32
};

struct Request {
  Target target;
  KernelOptions options;
  Facts facts;
  Tiling tiling = {};
  Scan scan = {};
};

} // namespace tilejit::codegen
