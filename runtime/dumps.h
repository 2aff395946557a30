// CUDA_TILE_LOGS, TILEJIT_DUMP and TILEJIT_DUMP_DIR.
#pragma once

#include "variant.h"

namespace tilejit::runtime {

/// Writes what the environment asks for. `is_new` is given a fingerprint of the variant's text, and
/// says whether this is the first time; facts that change nothing then do not dump twice.
void dump(Variant& variant, const Launch& launch, function_ref<bool(const std::string&)> is_new);

} // namespace tilejit::runtime
