// A launch as a value: to keep, to repeat, to chain with others or to tune.
#pragma once

#include "tilejit/kernel.h"

#include <variant>

#pragma GCC visibility push(default)
namespace tilejit {

/// Stands for a tensor that passes between the kernels of one Call. Each launch takes its memory,
/// uninitialised, from a pool in stream order, and gives it back. Copies stand for the same tensor.
class Temporary {
public:
  Temporary(const Shape& shape, const Shape& strides, DType dtype, Location at = Location::here());

private:
  friend detail::Access;
  std::shared_ptr<const Tensor> form_;
};

namespace detail {

struct Step {
  using Held = std::variant<Tensor, Temporary, Argument>;
  Kernel kernel;
  Grid grid;
  std::vector<Held> arguments;

  static Held hold(const Tensor& tensor) { return Held(std::in_place_index<0>, tensor); }
  static Held hold(const Temporary& temporary) { return temporary; }
  static Held hold(Argument number) { return number; }
};

} // namespace detail

/// A kernel with its grid and arguments. It keeps the tensors alive, and may be launched many
/// times.
class [[nodiscard]] Call {
public:
  template <class... Args>
  Call(Kernel kernel, Grid grid, const Args&... args)
      : steps_{{std::move(kernel), grid, {detail::Step::hold(args)...}}} {}

  void launch(const Stream& stream) const;

  /// Both calls in turn. `compile`, `with` and `grid` still mean this call's own kernel.
  Call preceded_by(const Call& first) const;
  Call followed_by(const Call& next) const;

  /// What `launch` would run on a GPU of this kind.
  CompiledKernel compile(const std::string& arch) const;
  Call with(KernelOptions options) const;
  const Grid& grid() const { return steps_[own_].grid; }

private:
  friend detail::Access;
  std::vector<detail::Step> steps_;
  std::size_t own_ = 0;
};

} // namespace tilejit
#pragma GCC visibility pop
