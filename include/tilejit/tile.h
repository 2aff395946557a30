// The values a kernel works with: tiles, run-time scalars and tensor views.
#pragma once

#include "tilejit/dtype.h"
#include "tilejit/error.h"

#include <concepts>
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
  /// `at` may be a call that passes the variable to a helper function.
  Variable(const Variable& other, Location at = {});
  Variable(Variable&& other) noexcept;
  Variable& operator=(const Variable& other);
  ~Variable();

private:
  friend Access;
  std::uint64_t trace_ = 0;
  std::uint32_t slot_ = 0;
};

/// False, but only once the template around it is used.
template <class> constexpr bool never = false;

} // namespace detail

/// An immutable array whose shape is known while tracing. A scalar is a tile of rank 0.
class Tile {
public:
  Tile() = default;
  /// A scalar constant: bool, i32, i64 for a 64-bit integer or a value that needs it, or f32.
  /// A double keeps its digits for as long as it meets no f32 tile.
  template <detail::Number T>
  Tile(T value, Location at = Location::here())
      : Tile(detail::Literal(value), sizeof(T) >= 8, at) {}
  Tile(const Tile& other, Location at = Location::here()) : variable_(other.variable_, at) {}
  Tile(Tile&&) = default;
  Tile& operator=(const Tile&) = default;

  template <std::same_as<bool> T> explicit operator T() const {
    static_assert(detail::never<T>,
                  "a Tile has no value on the host. For if and while, use tj::if_then and "
                  "tj::while_loop; for ?:, tj::where; for std::max and std::min, tj::maximum and "
                  "tj::minimum");
    return false;
  }

  DType dtype(Location at = Location::here()) const;
  Shape shape(Location at = Location::here()) const;
  std::int64_t shape(int axis, Location at = Location::here()) const;
  int rank(Location at = Location::here()) const { return static_cast<int>(shape(at).size()); }

private:
  friend detail::Access;
  Tile(detail::Literal value, bool is_wide, Location at);
  detail::Variable variable_;
};

template <class Char, class Traits>
std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out, const Tile&) {
  static_assert(detail::never<Char>, "a Tile has no value on the host; use tj::print(\"{}\", {x})");
  return out;
}

using Tiles = std::vector<Tile>;

namespace detail {

/// The line that computed `x`, for operators that cannot ask for their own.
Location location_of(const Tile& x);
void move_tiles(Tiles& to, Tiles& from) noexcept;
void swap_tiles(Tiles& a, Tiles& b) noexcept;

} // namespace detail
} // namespace tilejit

// A vector hands over its buffer without a word to its elements, so a loop or branch around that
// would carry nothing. These two let the tracer know.
#if defined(__GLIBCXX__) && defined(__cpp_lib_constexpr_vector) && !defined(_GLIBCXX_DEBUG)
template <>
constexpr tilejit::Tiles& std::vector<tilejit::Tile>::operator=(vector&& from) noexcept {
  if (!std::is_constant_evaluated()) tilejit::detail::move_tiles(*this, from);
  return *this;
}
template <> constexpr void std::vector<tilejit::Tile>::swap(vector& other) noexcept {
  if (!std::is_constant_evaluated()) tilejit::detail::swap_tiles(*this, other);
}
#endif

namespace tilejit {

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
  View(const View& other, Location at = Location::here()) : variable_(other.variable_, at) {}
  View(View&&) = default;
  View& operator=(const View&) = default;

  DType dtype(Location at = Location::here()) const;
  int rank(Location at = Location::here()) const;
  /// The extent, as a scalar: i32, or i64 for a tensor with an extent of 2^31 or more.
  Tile shape(int axis, Location at = Location::here()) const;
  /// Elements [start, stop) along `axis`. The bounds are clamped to the view.
  [[nodiscard]] View slice(int axis, const Operand& start, const Operand& stop) const;

private:
  friend detail::Access;
  View() = default;
  detail::Variable variable_;
};

/// A TensorList inside a kernel.
class Views {
public:
  DType dtype(Location at = Location::here()) const { return form_.dtype(at); }
  int rank(Location at = Location::here()) const { return form_.rank(at); }
  /// The number of tensors, as an i32 scalar.
  Tile size(Location at = Location::here()) const;
  /// An index outside the list gives a view with no elements.
  [[nodiscard]] View operator[](const Operand& index) const;

private:
  friend detail::Access;
  explicit Views(View form) : form_(std::move(form)) {}
  View form_;
};

} // namespace tilejit
#pragma GCC visibility pop
