// One kernel of a Call.
#pragma once

#include "access.h"
#include "support.h"
#include "tilejit/call.h"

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
  /// From `Call::by_target`: what made the step, for which target, and as which of its steps.
  struct Maker {
    std::function<Call(const std::string&)> make;
    std::string arch;
  };
  std::shared_ptr<const Maker> maker = {};
  size_t place = 0;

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
