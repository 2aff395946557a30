// What the compiler is asked for, besides the program.
#pragma once

#include "facts.h"
#include "target/target.h"
#include "tilejit/options.h"

namespace tilejit::codegen {

struct Request {
  Target target;
  KernelOptions options;
  Facts facts;
};

} // namespace tilejit::codegen
