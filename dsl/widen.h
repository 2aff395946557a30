// Two things are known only once a kernel has been traced, since a loop may yet assign any
// variable. Both come down to doing a computation in a wider type than the one it was traced in.
#pragma once

#include "ir/builder.h"

namespace tilejit::dsl {

/// The f32 constants that stand for host numbers, with the f64 bits of those.
using HostNumbers = DenseMap<const ir::Value*, ir::Bits>;

/// What is computed from host numbers alone, and then meets f64, is computed in f64.
void keep_digits(ir::Function& function, const HostNumbers& numbers);

/// An index that counts elements along an axis of 2^31 or more is computed in i64.
void widen_indices(ir::Function& function);

} // namespace tilejit::dsl
