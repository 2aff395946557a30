// One variant as C data, for the launcher in export/c to read.
#pragma once

#include "variant.h"

namespace tilejit::runtime {

struct VariantText {
  std::string tables;      ///< its machine code, facts, parameters and assumptions
  std::string initializer; ///< of the tj_variant that refers to them
};

VariantText variant_in_c(Variant& variant, int number);

} // namespace tilejit::runtime
