// What a launch tells the compiler. Facts are classes, never sizes, so that many launches share a
// variant; and they are plain bytes, so that they serve as its key.
#pragma once

#include "trace.h"

namespace tilejit::codegen {

struct ArgumentFacts {
  /// A constant's value, or for a tensor the mask of other arguments that it may overlap.
  uint64_t bits = 0;
  detail::Parameter::Kind kind = detail::Parameter::Kind::constant;
  DType dtype = i64;
  std::uint8_t rank = 0;
  /// The largest power of two, up to 16, that divides the address.
  std::uint8_t alignment = 0;
  /// The first argument that is the very same view; usually this one.
  std::uint8_t same_as = 0;
  DType extent_type = i32;
  DType stride_type = i32;
  /// `has_short_rows` is only a guess, which the kernel checks.
  enum : std::uint8_t {
    overlaps_itself = 1,
    fits_tensor_map = 2,
    is_settled = 4,
    has_short_rows = 8
  };
  std::uint8_t flags = 0;
  /// The largest powers of two, up to 16 bytes' worth, that divide each extent and stride.
  std::array<std::uint8_t, limits::rank> extent_divisor = {};
  std::array<std::uint8_t, limits::rank> stride_divisor = {};
  static constexpr std::uint8_t unit_stride = 0;
  /// Each axis's place when they are sorted by stride, 0 for the smallest.
  std::array<std::uint8_t, limits::rank> stride_order = {};
};

/// Sizes are rounded down to 1, 2, 8, 32, 128, ... and held as logarithms.
struct GridFacts {
  std::array<std::uint8_t, 3> axis_bits = {};
  std::uint8_t total_bits = 0;
  DType type = i32;

  /// Axes from this size on are not told apart; nor are totals, but for those of 2^31 and more.
  static constexpr int max_axis_bits = 9, max_total_bits = 19;
  /// Whether the blocks, each in `parts`, may be too many to launch at once.
  bool may_overflow(int parts) const { return total_bits + (parts > 1) > max_total_bits; }
  /// Says only what is right for any grid, and that it is large.
  void forget_sizes() {
    axis_bits.fill(max_axis_bits);
    if (total_bits < max_total_bits) total_bits = 15;
  }
  auto operator<=>(const GridFacts&) const = default; // NOLINT(modernize-use-nullptr)

  static GridFacts of(const std::array<int64_t, 3>& grid);
};

struct Facts {
  GridFacts grid;
  SmallVector<ArgumentFacts, limits::parameters> arguments;
  /// Whether the kernel may start while those before it run. None of them writes an argument that
  /// `is_settled`.
  bool is_dependent = false;

  bool may_be_unfinished(int a) const {
    return is_dependent && !(arguments[a].flags & ArgumentFacts::is_settled);
  }
  bool may_overlap(int a, int b) const { return a == b || arguments[a].bits >> b & 1; }
  dsl::Signature signature() const;
  bool operator==(const Facts& other) const;
  size_t hash() const;
};

} // namespace tilejit::codegen
