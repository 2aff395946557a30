// Copies of the memory that a call writes, for the tuner to run it on.
#pragma once

#include "support.h"
#include "tilejit/call.h"

namespace tilejit::runtime {

/// `call` with copies in place of the tensors in `written`, and of all that overlap them. The
/// copies keep their alignment and their overlaps, and so select the same variants.
Call on_stand_ins(Call call, ArrayRef<const Tensor*> written, Device device, Location at);

} // namespace tilejit::runtime
