// From a traced kernel to CUDA C++.
#pragma once

#include "plan/plan.h"

namespace tilejit::codegen {

struct Lowered {
  std::unique_ptr<Function> function;
  Plan plan;

  std::string cuda = {};
  std::string symbol = {};
  LaunchConfig config = {};
  bool is_cut = false; ///< into several functions
};

/// The first step, which the interpreter shares: states the launch's facts as `assume_div_by` on
/// the inputs, and unit strides as constants.
void add_facts(Function& function, const Facts& facts);

/// `on_pass` is told each pass's name and the IR after it.
Lowered lower(const Function& with_facts, const Request& request,
              function_ref<void(StringRef, const std::string&)> on_pass = {});

} // namespace tilejit::codegen
