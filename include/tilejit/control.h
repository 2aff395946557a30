// The grid, and control flow that runs on the device. Native `if` and `for` run while tracing.
#pragma once

#include "tilejit/tile.h"

#include <functional>
#include <string_view>

#pragma GCC visibility push(default)
namespace tilejit {

/// This block's position along axis 0, 1 or 2 of the grid.
[[nodiscard]] Tile bid(int axis, Location at = Location::here());
[[nodiscard]] Tile num_blocks(int axis, Location at = Location::here());

/// What `range` returns. A range-for over it traces the body once, as a loop on the device.
class Range {
public:
  struct End {};

  class Iterator {
  public:
    Iterator(const Iterator&) = delete;
    Iterator& operator=(const Iterator&) = delete;
    ~Iterator();

    Tile operator*() const { return index_.value_or(Tile()); }
    void operator++();
    bool operator!=(End) const { return index_.has_value(); }

  private:
    friend Range;
    explicit Iterator(const Range& range);
    std::optional<Tile> index_; ///< empty once the body has been traced
  };

  Iterator begin() const { return Iterator(*this); }
  End end() const { return {}; }

private:
  friend Range range(const Operand& start, const Operand& stop, const Operand& step);
  Range(Operand start, Operand stop, Operand step)
      : start_(std::move(start)), stop_(std::move(stop)), step_(std::move(step)) {}
  Operand start_, stop_, step_;
};

[[nodiscard]] Range range(const Operand& stop);
[[nodiscard]] Range range(const Operand& start, const Operand& stop, const Operand& step = 1);

void if_then(const Operand& condition, const std::function<void()>& then);
void if_else(const Operand& condition, const std::function<void()>& then,
             const std::function<void()>& otherwise);
void while_loop(const std::function<Tile()>& condition, const std::function<void()>& body,
                Location at = Location::here());

/// Where the scalar `condition` holds, these leave the innermost `range` or `while_loop`, the rest
/// of its trip, and the rest of the kernel. They may stand inside branches and helper functions.
void break_if(const Operand& condition);
void continue_if(const Operand& condition);
void return_if(const Operand& condition);

/// Prints a line with each `{}` replaced by a value. Tiles broadcast, and print a line an element.
void print(std::string_view format, const Indices& values = {}, Location at = Location::here());
/// Fails the launch, with this line and `message`, unless every element is true.
void assert_(const Operand& condition, std::string_view message = "assertion failed");

} // namespace tilejit
#pragma GCC visibility pop
