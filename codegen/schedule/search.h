// Finds the best candidate by changing one choice at a time.
#pragma once

#include "schedule/candidate.h"
#include "schedule/cost.h"

namespace tilejit::codegen {

struct Winner {
  Candidate candidate;
  /// For the report, should a product still run alone.
  const char* why_no_overlap = "nothing in the loop is free to run beside it";
};

/// `evaluate` builds a candidate and estimates it. If none fits, the smallest is returned.
Winner search(const Function& function, const Request& request,
              function_ref<Estimate(const Candidate&)> evaluate);

} // namespace tilejit::codegen
