// What the compiler is asked for, besides the program.
#pragma once

#include "facts.h"
#include "target/target.h"
#include "tilejit/options.h"
#include "tiling.h"

namespace tilejit::codegen {

struct Request {
  Target target;
  KernelOptions options;
  Facts facts;
  Tiling tiling = {};
};

} // namespace tilejit::codegen
