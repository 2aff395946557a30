// The way into the language: run a kernel's body once, and get its IR.
#pragma once

#include "ir/ir.h"
#include "tilejit/kernel.h"

namespace tilejit::dsl {

/// All that tracing may know about one argument.
struct ArgumentType {
  detail::Parameter::Kind kind;
  DType dtype = i64;
  int rank = 0;
  DType extent_type = i32;
  DType stride_type = i32;
  ir::Bits constant = 0;
};

struct Signature {
  std::vector<ArgumentType> arguments;
  DType grid_type = i32;
};

std::unique_ptr<ir::Function> trace(const std::string& name, Location at,
                                    const std::function<void()>& body, const Signature& signature);

} // namespace tilejit::dsl
