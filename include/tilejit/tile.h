// The values a kernel works with: tiles, run-time scalars and tensor views.
#pragma once

#include "tilejit/dtype.h"
#include "tilejit/error.h"

#include <initializer_list>
#include <optional>

#pragma GCC visibility push(default)
namespace tilejit {
namespace detail {

struct Access;

/// A C++ variable as the tracer sees it. Copies and assignments are recorded, which is how a tile
/// assigned inside a loop or a branch becomes a carried value.
class Variable {
public:
  Variable();
  Variable(const Variable& other);
  Variable(Variable&& other) noexcept;
  Variable& operator=(const Variable& other);
  ~Variable();

private:
  friend Access;
  std::uint64_t trace_ = 0;
  std::uint32_t slot_ = 0;
};

} // namespace detail

/// An immutable array whose extents are powers of two. A scalar is a tile of rank 0.
class Tile {
public:
  Tile() = default;
  /// A scalar constant: bool, i32 (i64 if it does not fit) or f32.
  template <detail::Number T>
  Tile(T value, Location at = Location::here()) : Tile(detail::Literal(value), at) {}

  DType dtype(Location at = Location::here()) const;
  Shape shape(Location at = Location::here()) const;
  std::int64_t shape(int axis, Location at = Location::here()) const;
  int rank(Location at = Location::here()) const { return static_cast<int>(shape(at).size()); }

private:
  friend detail::Access;
  Tile(detail::Literal value, Location at);
  detail::Variable variable_;
};

/// A kernel parameter whose value arrives with each launch.
template <detail::Number T> class Scalar : public Tile {
public:
  explicit Scalar(const Tile& tile) : Tile(tile) {}
  using Tile::operator=;
};

/// A tile or a host number, with the line it was written on. Never named by callers.
class Operand {
public:
  Operand(const Tile& tile, Location at = Location::here()) : tile_(tile), at_(at) {}
  template <detail::Number T>
  Operand(T value, Location at = Location::here()) : literal_(value), at_(at) {}

private:
  friend detail::Access;
  Tile tile_;
  std::optional<detail::Literal> literal_;
  Location at_;
};

/// One index an axis: `{i, 0}`, a lone tile, or a vector of tiles where the rank varies.
class Indices {
public:
  Indices(std::initializer_list<Operand> list) : list_(list) {}
  Indices(const Tile& only, Location at = Location::here()) : list_{Operand(only, at)} {}
  Indices(const std::vector<Tile>& tiles, Location at = Location::here()) {
    for (const Tile& tile : tiles) list_.emplace_back(tile, at);
  }

private:
  friend detail::Access;
  std::vector<Operand> list_;
};

/// A tensor inside a kernel: a pointer, extents and strides.
class View {
public:
  DType dtype(Location at = Location::here()) const;
  int rank(Location at = Location::here()) const;
  /// The extent, as a scalar: i32, or i64 for a tensor with an extent of 2^31 or more.
  Tile shape(int axis, Location at = Location::here()) const;
  /// Elements [start, stop) along `axis`. The bounds are clamped to the view.
  View slice(int axis, const Operand& start, const Operand& stop) const;

private:
  friend detail::Access;
  View() = default;
  detail::Variable variable_;
};

} // namespace tilejit
#pragma GCC visibility pop
