// The interpreter's tiles, and the operations that need nothing but tiles.
#pragma once

#include "ir/ir.h"

namespace tilejit::runtime {

/// By index, dead ones too. One element stands for as many as are needed.
using Elements = SmallVector<ir::Bits, 1>;
using Tuple = SmallVector<Elements, 2>;

inline ir::Bits element(const Elements& tile, size_t i) { return tile[tile.size() == 1 ? 0 : i]; }

std::vector<bool> live_elements(const ir::Type& type);

/// For each index, the sum of the weights of its bits.
std::vector<int64_t> weighted_sums(ArrayRef<int64_t> weights);

Elements rearrange(const ir::Op& op, const Elements& x);
Elements multiply(const ir::Op& mma, const Elements& a, const Elements& b,
                  const Elements& accumulator);

/// Combines many pairs at once.
using Combine = function_ref<Tuple(const Tuple&, const Tuple&)>;
Tuple reduce(const ir::Op& op, Tuple xs, Combine combine);
Tuple scan(const ir::Op& op, Tuple xs, Combine combine);

/// The lines that a print op writes.
std::string printed(const ir::Op& op, const Tuple& values);

} // namespace tilejit::runtime
