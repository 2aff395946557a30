// What every layer uses: LLVM's containers, bit arithmetic, and the two kinds of failure.
#pragma once

#include "tilejit/dtype.h"
#include "tilejit/error.h"

#include <fmt/format.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <bit>
#include <optional>
#include <string>

namespace tilejit {

using llvm::ArrayRef;
using llvm::DenseMap;
using llvm::DenseSet;
using llvm::function_ref;
using llvm::SmallVector;
using llvm::StringRef;
using std::int64_t;
using std::uint32_t;
using std::uint64_t;

[[noreturn]] void throw_error(Location at, fmt::string_view format, fmt::format_args args);
[[noreturn]] void internal_error(const std::string& what, Location at = Location::here());

/// Throws `error` again, and adds the line that called the helper function in which it arose.
[[noreturn]] void rethrow_from(const Error& error, Location caller);

/// The user's mistake, at the user's line.
template <class... Args>
[[noreturn]] void fail(Location at, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(at, format, fmt::make_format_args(args...));
}

/// Our mistake, at our line.
inline void expect(bool holds, const char* what, Location at = Location::here()) {
  if (!holds) internal_error(what, at);
}

inline bool is_power_of_two(int64_t n) { return n > 0 && (n & (n - 1)) == 0; }
/// Rounds down.
inline int log2_of(int64_t n) { return 63 - std::countl_zero(static_cast<uint64_t>(n)); }
/// The least power of two that is no smaller.
inline int64_t padded(int64_t n) { return n <= 1 ? n : int64_t{2} << log2_of(n - 1); }
inline int64_t round_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit * unit; }
template <class Range> int count_of(const Range& range) { return static_cast<int>(range.size()); }

/// The largest power of two, up to `limit`, that divides `n`.
inline int64_t power_of_two_in(int64_t n, int64_t limit) {
  return int64_t{1} << std::countr_zero(static_cast<uint64_t>(n | limit));
}

/// "[4, 8]"
std::string shape_text(ArrayRef<int64_t> shape);
/// "file.cpp:12", without the folders.
std::string location_text(Location at);
/// A C string literal that holds `text` on one line.
std::string in_quotes(StringRef text);
/// `name` in letters, digits and underscores, for a symbol or a file.
std::string identifier_from(StringRef name);

/// Checks `axis` against `rank`, and counts a negative one from the end.
int checked_axis(int axis, int rank, Location at);
/// Checks that `axes` names each of `rank` axes once.
SmallVector<int> checked_permutation(ArrayRef<int> axes, int rank, Location at);

namespace limits {
constexpr int rank = 8;
constexpr int64_t tile_elements = 1 << 18;
constexpr int operations = 100'000;
constexpr int nesting = 32;
constexpr int parameters = 64;
} // namespace limits

} // namespace tilejit

template <> struct fmt::formatter<tilejit::DType> : fmt::formatter<fmt::string_view> {
  auto format(tilejit::DType dtype, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(tilejit::name_of(dtype), context);
  }
};
