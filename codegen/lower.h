// From a traced kernel to CUDA C++.
#pragma once

#include "plan/plan.h"

namespace tilejit::codegen {

/// One parameter of the generated kernel: an input of the function, or a tensor map.
struct KernelParameter {
  ir::Input input;
  int tensor_map = -1;
};

struct Lowered {
  std::unique_ptr<Function> function;
  Plan plan;

  std::string cuda = {};
  std::string symbol = {};
  std::vector<KernelParameter> parameters = {};
};

/// The first step, which the interpreter shares: states the launch's facts as `assume_div_by` on
/// the inputs, and unit strides as constants.
void add_facts(Function& function, const Facts& facts);

/// `on_pass` is told each pass's name and the IR after it.
Lowered lower(const Function& with_facts, Plan plan,
              function_ref<void(StringRef, const std::string&)> on_pass = {});

} // namespace tilejit::codegen
