// One kernel of a Call.
#pragma once

#include "access.h"
#include "support.h"

#include <variant>

namespace tilejit::runtime {

using Arguments = SmallVector<Argument, limits::parameters>;

struct Step {
  Kernel kernel;
  Grid grid;
  /// A tensor is held, and not merely pointed to.
  std::vector<std::variant<Tensor, Argument>> arguments;
  /// What reports call each argument; empty for those that go by position.
  std::vector<std::string> names = {};
  /// The options that stand in the key of a tuning file, if not the kernel's. Version 1 has those
  /// of `Call::with` on a call's own kernel only.
  std::optional<KernelOptions> options_in_key = {};

  /// Null for a number.
  Tensor* tensor(int position) { return std::get_if<Tensor>(&arguments[position]); }
  const Tensor* tensor(int position) const { return std::get_if<Tensor>(&arguments[position]); }

  Arguments list() const {
    Arguments list;
    for (const auto& held : arguments)
      std::visit([&](const auto& argument) { list.emplace_back(argument); }, held);
    return list;
  }
};

} // namespace tilejit::runtime
