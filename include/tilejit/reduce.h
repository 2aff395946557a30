// Operations that combine elements along axes: reductions, scans, sorting and matrix products.
#pragma once

#include "tilejit/tile.h"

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

private:
  friend detail::Access;
  std::optional<std::vector<int>> list_;
};

inline constexpr std::nullopt_t all_axes = std::nullopt;

struct ReduceOptions {
  bool keepdims = false;
  /// For max, min, argmax and argmin, which otherwise skip NaN.
  bool propagate_nan = false;
};

Tile sum(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Tile prod(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Tile max(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Tile min(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
/// The i32 row-major position among the reduced axes. Ties take the lowest.
Tile argmax(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Tile argmin(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});

using Tiles = std::vector<Tile>;
/// Combiners take scalars and use elementwise operations only.
using Combiner = std::function<Tile(Tile, Tile)>;
using TupleCombiner = std::function<Tiles(const Tiles&, const Tiles&)>;

/// `combine` must be associative and commutative.
Tile reduce(const Operand& x, const Axes& axes, const Combiner& combine,
            ReduceOptions options = {});
Tiles reduce(const Tiles& xs, const Axes& axes, const TupleCombiner& combine,
             ReduceOptions options = {}, Location at = Location::here());

struct ScanOptions {
  bool reverse = false;
};

/// Inclusive. `combine(earlier, later)` must be associative.
Tile scan(const Operand& x, int axis, const Combiner& combine, ScanOptions options = {});
Tiles scan(const Tiles& xs, int axis, const TupleCombiner& combine, ScanOptions options = {},
           Location at = Location::here());
Tile cumsum(const Operand& x, int axis, ScanOptions options = {});
Tile cumprod(const Operand& x, int axis, ScanOptions options = {});

struct SortOptions {
  bool descending = false;
};

struct Ranked {
  Tile values;
  Tile indices;
};

/// Stable. NaN comes last in either direction.
Tile sort(const Operand& x, int axis, SortOptions options = {});
Tile argsort(const Operand& x, int axis, SortOptions options = {});
/// The `k` largest, largest first. `k` is a power of two.
Ranked topk(const Operand& x, std::int64_t k, int axis);

/// a·b + acc over the last two axes. Leading axes are batches, and broadcast.
Tile mma(const Operand& a, const Operand& b, const Operand& acc);

} // namespace tilejit
#pragma GCC visibility pop
