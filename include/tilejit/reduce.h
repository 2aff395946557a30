// Operations that combine elements along axes: reductions, scans, sorting and matrix products.
#pragma once

#include "tilejit/elementwise.h"

#include <functional>

#pragma GCC visibility push(default)
namespace tilejit {

/// One axis, a list of axes, or `all_axes`.
class Axes {
public:
  Axes(int axis) : list_(std::vector<int>{axis}) {}
  Axes(std::initializer_list<int> list) : list_(list) {}
  Axes(std::vector<int> list) : list_(std::move(list)) {}
  Axes(std::nullopt_t) {}
  template <std::floating_point T>
  [[deprecated("an axis is an integer")]] Axes(T axis) : Axes(static_cast<int>(axis)) {}
  template <std::same_as<bool> T>
  [[deprecated("this is taken as an axis; options go last, as in {.keepdims = true}")]] Axes(T axis)
      : Axes(static_cast<int>(axis)) {}

private:
  friend detail::Access;
  std::optional<std::vector<int>> list_;
};

inline constexpr std::nullopt_t all_axes = std::nullopt;

struct ReduceOptions {
  bool keepdims = false;
  /// For max, min, argmax and argmin, which otherwise skip NaN.
  bool propagate_nan = false;
  /// The type of the result, which the elements are combined in. Not for argmax and argmin.
  std::optional<DType> dtype = {};
};

[[nodiscard]] Tile sum(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
[[nodiscard]] Tile prod(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
[[nodiscard]] Tile max(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
[[nodiscard]] Tile min(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
/// The i32 row-major position among the reduced axes. Ties take the lowest.
[[nodiscard]] Tile argmax(const Operand& x, const Axes& axes = all_axes,
                          ReduceOptions options = {});
[[nodiscard]] Tile argmin(const Operand& x, const Axes& axes = all_axes,
                          ReduceOptions options = {});

/// A float is no axis, so these can only mean the elementwise functions.
template <std::floating_point T>
[[deprecated("max reduces along an axis; to compare elements, use maximum")]] Tile
max(const Operand& x, T bound) {
  return maximum(x, bound);
}
template <std::floating_point T>
[[deprecated("min reduces along an axis; to compare elements, use minimum")]] Tile
min(const Operand& x, T bound) {
  return minimum(x, bound);
}

/// Combiners take scalars and use elementwise operations only.
using Combiner = std::function<Tile(Tile, Tile)>;
using TupleCombiner = std::function<Tiles(const Tiles&, const Tiles&)>;

/// `combine` must be associative and commutative.
[[nodiscard]] Tile reduce(const Operand& x, const Axes& axes, const Combiner& combine,
                          ReduceOptions options = {});
[[nodiscard]] Tiles reduce(const Tiles& xs, const Axes& axes, const TupleCombiner& combine,
                           ReduceOptions options = {}, Location at = Location::here());

struct ScanOptions {
  bool reverse = false;
  std::optional<DType> dtype = {};
};

/// Inclusive. `combine(earlier, later)` must be associative.
[[nodiscard]] Tile scan(const Operand& x, int axis, const Combiner& combine,
                        ScanOptions options = {});
[[nodiscard]] Tiles scan(const Tiles& xs, int axis, const TupleCombiner& combine,
                         ScanOptions options = {}, Location at = Location::here());
[[nodiscard]] Tile cumsum(const Operand& x, int axis, ScanOptions options = {});
[[nodiscard]] Tile cumprod(const Operand& x, int axis, ScanOptions options = {});

/// How often each of 0, 1, ..., bins - 1 occurs in an integer tile, as i32.
[[nodiscard]] Tile histogram(const Operand& x, std::int64_t bins);

struct SortOptions {
  bool descending = false;
};

struct Ranked {
  Tile values;
  Tile indices;
};

/// NaN comes last in either direction. Positions are those of a stable sort.
[[nodiscard("tiles are immutable: write x = sort(x, axis)")]] Tile sort(const Operand& x, int axis,
                                                                        SortOptions options = {});
[[nodiscard]] Tile argsort(const Operand& x, int axis, SortOptions options = {});
/// The `k` largest, largest first.
[[nodiscard]] Ranked topk(const Operand& x, std::int64_t k, int axis);

/// a·b + acc over the last two axes. Leading axes are batches, and broadcast.
[[nodiscard("tiles are immutable: write acc = mma(a, b, acc)")]] Tile
mma(const Operand& a, const Operand& b, const Operand& acc);
/// a·b, in the type that it accumulates in.
[[nodiscard]] Tile mma(const Operand& a, const Operand& b);

} // namespace tilejit
#pragma GCC visibility pop
