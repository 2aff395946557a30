// Maps of bits as C++ expressions. Loops over registers unroll, so the compiler folds away what
// depends on the register alone.
#pragma once

#include "analysis/linear_map.h"

namespace tilejit::codegen {

/// `map(variable)`, as a single term. `variable` has no bits beyond the map's inputs.
std::string index_text(const LinearMap& map, StringRef variable);

/// The sum of `weights[i]` over the bits i set in `variable`, as a single term.
std::string weighted_text(ArrayRef<int64_t> weights, StringRef variable);

/// Whether an element is live. Its index is the XOR of each map of its variable.
std::string live_text(const Type& type, ArrayRef<std::pair<LinearMap, StringRef>> places);

/// Joins terms with `operation`, leaving out those that are `neutral`.
std::string joined(ArrayRef<std::string> terms, StringRef operation = " + ",
                   StringRef neutral = "0");

/// `if (test) `, or nothing if that is "true".
inline std::string only_if(const std::string& test) {
  return test == "true" ? "" : "if (" + test + ") ";
}

} // namespace tilejit::codegen
