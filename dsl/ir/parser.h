// Reads what the printer writes, so that a pass can be tested on a few lines of text.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

/// Values may have any names. A `call` has no function for the interpreter.
std::unique_ptr<Function> parse(StringRef text, ArrayRef<Annotations::Kind> annotations = {});

} // namespace tilejit::ir
