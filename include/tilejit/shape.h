// Making tiles and rearranging their elements. A negative axis counts from the last.
#pragma once

#include "tilejit/tile.h"

#pragma GCC visibility push(default)
namespace tilejit {

Tile full(const Shape& shape, const Operand& value, DType dtype);
Tile zeros(const Shape& shape, DType dtype, Location at = Location::here());
Tile ones(const Shape& shape, DType dtype, Location at = Location::here());
/// 0, 1, ..., n - 1.
Tile arange(std::int64_t n, DType dtype = i32, Location at = Location::here());

/// One extent may be -1, and is then worked out.
Tile reshape(const Operand& x, const Shape& shape);
Tile expand_dims(const Operand& x, int axis);
Tile broadcast_to(const Operand& x, const Shape& shape);
/// Axis i of the result is axis axes[i] of `x`.
Tile permute(const Operand& x, const std::vector<int>& axes);
/// Swaps two axes, by default the last two.
Tile transpose(const Operand& x, int axis0 = -2, int axis1 = -1);

/// Joins two tiles of one shape.
Tile cat(const Operand& first, const Operand& second, int axis);
/// The part of `x` at `index`, which counts parts of `shape`. Zeros if there is no such part.
Tile extract(const Operand& x, const Indices& index, const Shape& shape);
/// `x` with the part at `index` replaced. Unchanged if there is no such part.
Tile insert(const Operand& x, const Indices& index, const Operand& part);

struct ShiftOptions {
  detail::Literal padding = 0;
};

/// Moves element i to i + `amount` along `axis`, and pads the places left empty.
Tile shift(const Operand& x, int axis, const Operand& amount, const ShiftOptions& options = {});

} // namespace tilejit
#pragma GCC visibility pop
