// A launch's arguments: checking them, and finding the facts that select a variant.
#pragma once

#include "access.h"
#include "facts.h"

namespace tilejit::runtime {

struct Launch {
  const std::string& kernel;
  ArrayRef<detail::Parameter> parameters;
  ArrayRef<Argument> arguments;
  std::array<int64_t, 3> grid;
  Location at;

  const Tensor& tensor(int position) const { return *detail::Access::tensor(arguments[position]); }
  /// The value of an input of the kernel. The arguments must have passed `find_facts`.
  ir::Bits input(const ir::Input& input) const;
};

/// Checks each argument against its parameter, and against `device` if that is given. Allocates
/// nothing.
codegen::Facts find_facts(const Launch& launch, bool hints, std::optional<Device> device);

/// The elements from the lowest that a tensor touches to just past the highest, from its first.
std::pair<int64_t, int64_t> span_of(const Tensor& tensor);

/// The bytes of that span.
struct Addresses {
  std::uintptr_t first, end;
  bool overlaps(const Addresses& other) const {
    return std::max(first, other.first) < std::min(end, other.end);
  }
};
Addresses addresses_of(const Tensor& tensor);

/// Checks the shape first.
Shape row_major_strides(const Shape& shape, Location at);

} // namespace tilejit::runtime
