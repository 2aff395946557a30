// Prints a lowered kernel as CUDA C++. Every decision has been made by now, and is in the IR.
#pragma once

#include "common.h"
#include "launch_config.h"
#include "request.h"

namespace tilejit::codegen {

struct Emitted {
  std::string cuda;
  std::string symbol;
  std::vector<TensorMapPlan> tensor_maps;
  std::vector<KernelParameter> parameters;
};

Emitted emit(const Function& function, const Request& request, int cluster);

} // namespace tilejit::codegen
