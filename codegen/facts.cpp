#include "facts.h"

#include <llvm/Support/xxhash.h>

#include <cstring>

namespace tilejit::codegen {
namespace {

static_assert(std::has_unique_object_representations_v<ArgumentFacts> &&
              std::has_unique_object_representations_v<GridFacts>);

StringRef bytes_of(const Facts& facts) {
  return {reinterpret_cast<const char*>(facts.arguments.data()), facts.arguments.size_in_bytes()};
}

std::uint8_t size_class(int64_t n, int most) {
  return static_cast<std::uint8_t>(n <= 1 ? 0 : std::min((log2_of(n) - 1) | 1, most));
}

} // namespace

GridFacts GridFacts::of(const std::array<int64_t, 3>& grid) {
  GridFacts facts;
  for (int axis = 0; axis < 3; ++axis) {
    facts.axis_bits[axis] = size_class(grid[axis], max_axis_bits);
    if (grid[axis] > INT32_MAX) facts.type = i64;
  }
  const int64_t total = grid[0] * grid[1] * grid[2];
  facts.total_bits = total > INT32_MAX ? 31 : size_class(total, max_total_bits);
  return facts;
}

dsl::Signature Facts::signature() const {
  dsl::Signature signature{{}, grid.type};
  for (const ArgumentFacts& a : arguments)
    signature.arguments.push_back({a.kind, a.dtype, a.rank, a.extent_type, a.stride_type, a.bits});
  return signature;
}

bool Facts::operator==(const Facts& other) const {
  return std::memcmp(&grid, &other.grid, sizeof grid) == 0 && is_dependent == other.is_dependent &&
         bytes_of(*this) == bytes_of(other);
}

size_t Facts::hash() const { return llvm::xxHash64(bytes_of(*this)) + grid.total_bits; }

} // namespace tilejit::codegen
