// A launch's arguments: checking them, and finding the facts that select a variant.
#pragma once

#include "access.h"
#include "extents.h"
#include "facts.h"
#include "list.h"

namespace tilejit::runtime {

struct Launch {
  const std::string& kernel;
  ArrayRef<detail::Parameter> parameters;
  ArrayRef<Argument> arguments;
  std::array<int64_t, 3> grid;
  Location at;
  /// For blocks that share a loop's trips.
  struct Workspace {
    std::byte* memory = nullptr;
    ArrayRef<size_t> offsets = {};
    int shares = 1;
  } workspace = {};
  /// For a dependent launch: a mask of the tensors that no kernel before it in its graph writes.
  std::optional<uint64_t> settled = {};
  /// A kernel with settled tensors must follow one of the same graph to do so.
  bool may_start_early = true;
  /// The caller's grid, where `grid` has been unflattened.
  std::optional<std::array<int64_t, 3>> flat_grid = {};

  /// For a list, its first tensor.
  const Tensor& tensor(int position) const {
    const Tensor* given = detail::Access::tensor(arguments[position]);
    return given ? *given : list(position)->tensors[0];
  }
  /// Null for any other argument.
  const detail::List* list(int position) const { return detail::Access::list(arguments[position]); }
  /// The value of an input of the kernel. The arguments must have passed `find_facts`.
  ir::Bits input(const ir::Input& input) const;
};

/// Checks each argument against its parameter, and against `device` if that is given. Allocates
/// nothing.
codegen::Facts find_facts(const Launch& launch, const KernelOptions& options,
                          std::optional<Device> device);

/// The facts of a tensor alone, and the stride that a kernel is given for it.
codegen::ArgumentFacts facts_of(const Tensor& tensor, const KernelOptions& options);
int64_t stride_of(const Tensor& tensor, int axis);

/// Whether kernels on `device` may use the tensor.
inline bool can_reach(Device device, const Tensor& tensor) {
  return tensor.device() == device || (detail::Access::is_pinned(tensor) && device.is_gpu());
}

/// Throws for a temporary, or for what a move left behind.
void check_has_memory(const Tensor& tensor, Location at);

/// Checks the shape first.
Shape row_major_strides(const Shape& shape, Location at);

} // namespace tilejit::runtime
