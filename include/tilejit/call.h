// A launch as a value: to keep, to repeat, to chain with others or to tune.
#pragma once

#include "tilejit/kernel.h"

#include <variant>

#pragma GCC visibility push(default)
namespace tilejit {
namespace detail {
class Chain;
struct Recording;
} // namespace detail

/// A tensor that passes between the kernels of one Call, and has memory only while that runs.
/// Copies and views stand for the same memory.
class Temporary : public Tensor {
public:
  /// Row-major and uninitialised. Ready kernels choose their tiles for `device`.
  Temporary(Device device, const Shape& shape, DType dtype, Location at = Location::here());
  Temporary(const Shape& shape, const Shape& strides, DType dtype, Location at = Location::here());
  /// Row-major, and cleared by each launch before the first kernel that has it.
  static Temporary zeros(Device device, const Shape& shape, DType dtype,
                         Location at = Location::here());
};

/// A Call recorded as a CUDA graph, which launches at one go. It keeps the call's tensors alive,
/// and has temporaries of its own.
class Graph {
public:
  void launch(const Stream& stream, Location at = Location::here()) const;

private:
  friend class Call;
  explicit Graph(std::shared_ptr<detail::Recording> recording) : recording_(std::move(recording)) {}
  detail::Shared<detail::Recording> recording_;
};

/// A kernel with its grid and arguments, or a chain of them. It keeps the tensors alive, and may
/// be launched many times.
class [[nodiscard]] Call {
public:
  template <class... Args>
  Call(Kernel kernel, Grid grid, const Args&... args)
      : Call(from_list(kernel, grid, std::array<Argument, sizeof...(Args)>{args...})) {}
  static Call from_list(const Kernel& kernel, const Grid& grid, std::span<const Argument> args);
  /// What `make` gives for the device's kind of GPU. `compile` and `as_sm` ask it again for theirs,
  /// and take its grids and arguments; so it must always make the same kernels.
  static Call by_target(Device device, std::function<Call(const std::string& arch)> make);

  void launch(const Stream& stream) const;
  Graph capture(Device device) const;

  /// Both calls in turn. `compile` and `grid` still mean this call's own kernel.
  Call preceded_by(const Call& first) const;
  Call followed_by(const Call& next) const;

  /// Puts the second tensor of each pair where the first, or a view of it, stands now. The two
  /// have one device, type, shape and strides. Copies of this call are not changed.
  void rebind(std::initializer_list<std::pair<const Tensor&, const Tensor&>> pairs,
              Location at = Location::here());

  /// What `launch` would run on a GPU of this kind. Its report covers the whole chain.
  CompiledKernel compile(const std::string& arch) const;
  /// Every kernel of the chain, in order.
  std::vector<CompiledKernel> compile_all(const std::string& arch) const;
  /// Every kernel of the chain under these options.
  Call with(KernelOptions options) const;
  /// Reports call these tensors by these names, and not by their positions.
  Call named(std::initializer_list<std::pair<const char*, const Tensor&>> names) const;
  const Grid& grid() const { return grid_; }

private:
  friend detail::Access;
  Call(std::shared_ptr<detail::Chain> chain, std::size_t own, const Grid& grid)
      : chain_(std::move(chain)), own_(own), grid_(grid) {}
  detail::Shared<detail::Chain> chain_;
  std::size_t own_;
  Grid grid_;
};

/// Compiles and loads, in parallel, all that these calls would on their first launch.
void precompile(Device device, const std::vector<Call>& calls);
/// False makes a launch that would compile an error, in every thread. `precompile`, `capture` and
/// `tune` still compile.
void set_compile_on_launch(bool allowed);

} // namespace tilejit
#pragma GCC visibility pop
