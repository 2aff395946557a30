// Making tiles and rearranging their elements. A negative axis counts from the last.
#pragma once

#include "tilejit/tile.h"

#pragma GCC visibility push(default)
namespace tilejit {

[[nodiscard]] Tile full(const Shape& shape, const Operand& value, DType dtype);
[[nodiscard]] Tile zeros(const Shape& shape, DType dtype, Location at = Location::here());
[[nodiscard]] Tile ones(const Shape& shape, DType dtype, Location at = Location::here());
/// 0, 1, ..., n - 1.
[[nodiscard]] Tile arange(std::int64_t n, DType dtype = i32, Location at = Location::here());

/// One extent may be -1, and is then worked out.
[[nodiscard]] Tile reshape(const Operand& x, const Shape& shape);
[[nodiscard]] Tile expand_dims(const Operand& x, int axis);
[[nodiscard]] Tile broadcast_to(const Operand& x, const Shape& shape);
/// Axis i of the result is axis axes[i] of `x`.
[[nodiscard]] Tile permute(const Operand& x, const std::vector<int>& axes);
/// Swaps two axes, by default the last two.
[[nodiscard]] Tile transpose(const Operand& x, int axis0 = -2, int axis1 = -1);

/// Joins two tiles whose other axes agree.
[[nodiscard]] Tile cat(const Operand& first, const Operand& second, int axis);
/// The part of `x` at `index`, which counts parts of `shape`. Zeros where that lies outside `x`.
[[nodiscard]] Tile extract(const Operand& x, const Indices& index, const Shape& shape);
/// `x` with the part at `index` replaced. Unchanged if there is no such part.
[[nodiscard]] Tile insert(const Operand& x, const Indices& index, const Operand& part);

/// Reverses `axis`.
[[nodiscard]] Tile flip(const Operand& x, int axis);
/// The elements of `x` at `indices` along `axis`; the other axes broadcast. A negative index counts
/// from the end, and one beyond either end gives 0.
[[nodiscard]] Tile take_along(const Operand& x, const Operand& indices, int axis);

struct ShiftOptions {
  detail::Literal padding = 0;
};

/// Moves element i to i + `amount` along `axis`, and pads the places left empty.
[[nodiscard]] Tile shift(const Operand& x, int axis, const Operand& amount,
                         const ShiftOptions& options = {});

} // namespace tilejit
#pragma GCC visibility pop
