// Maps of bits as C++ expressions. Loops over registers unroll, so the compiler folds away what
// depends on the register alone.
#pragma once

#include "analysis/linear_map.h"

namespace tilejit::codegen {

/// `map(variable)`, as a single term. `variable` has no bits beyond the map's inputs.
std::string index_text(const LinearMap& map, StringRef variable);

/// The sum of `weights[i]` over the bits i set in `variable`, as a single term.
std::string weighted_text(ArrayRef<int64_t> weights, StringRef variable);

/// Joins terms with `operation`, leaving out those that are `neutral`.
std::string joined(ArrayRef<std::string> terms, StringRef operation = " + ",
                   StringRef neutral = "0");

} // namespace tilejit::codegen
