#include "tilejit/kernels.h"

namespace tilejit::kernels {

std::vector<Argument> Call::arguments() const {
  std::vector<Argument> list;
  list.reserve(arguments_.size());
  for (const Held& held : arguments_)
    std::visit([&](const auto& argument) { list.emplace_back(argument); }, held);
  return list;
}

void Call::launch(const Stream& stream) const { kernel_.launch_list(stream, grid_, arguments()); }

CompiledKernel Call::compile(const std::string& arch) const {
  return kernel_.compile_list({arch, grid_}, arguments());
}

Call Call::with(KernelOptions options) const {
  Call changed = *this;
  changed.kernel_ = kernel_.with(options, grid_.at);
  return changed;
}

} // namespace tilejit::kernels
