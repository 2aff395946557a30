// What the exports of a kernel and of a call share.
#pragma once

#include "support.h"

namespace tilejit::runtime {

/// "TILEJIT_F16"
inline std::string dtype_in_c(DType dtype) {
  return "TILEJIT_" + StringRef(name_of(dtype)).rtrim('_').upper();
}

/// Throws unless `name` can be that of an exported function.
void check_c_name(StringRef name, Location at);
void write_exported(const std::string& folder, const std::string& file, StringRef text,
                    Location at);

} // namespace tilejit::runtime
