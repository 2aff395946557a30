#include "chain.h"
#include "kernel_state.h"

namespace tilejit {

using detail::Access;
using detail::Chain;
using runtime::Step;

Call Call::from_list(const Kernel& kernel, const Grid& grid, std::span<const Argument> args) {
  Chain::Steps steps;
  Step& step = steps.emplace_back(Step{kernel, grid, {}});
  step.arguments.reserve(args.size());
  for (const Argument& argument : args) {
    if (const Tensor* tensor = Access::tensor(argument))
      step.arguments.emplace_back(std::in_place_index<0>, *tensor);
    else
      step.arguments.emplace_back(argument);
  }
  return {std::make_shared<Chain>(std::move(steps)), 0, grid};
}

void Call::launch(const Stream& stream) const {
  const size_t bytes = chain_->temporaries().bytes();
  if (bytes == 0) return chain_->launch(stream, nullptr);
  Access::backend(stream.device()).lend(stream.handle(), bytes, grid_.at, [&](void* memory) {
    chain_->launch(stream, memory);
  });
}

Call Call::preceded_by(const Call& first) const {
  return {std::make_shared<Chain>(first.chain_, chain_), first.chain_->size() + own_, grid_};
}

Call Call::followed_by(const Call& next) const {
  return {std::make_shared<Chain>(chain_, next.chain_), own_, grid_};
}

std::vector<CompiledKernel> Call::compile_all(const std::string& arch) const {
  std::vector<CompiledKernel> all;
  for (const Step& step : chain_->placed_steps(Device::cpu()))
    all.emplace_back(step.kernel.compile_list({arch, step.grid}, step.list())).compilation_->names =
        step.names;
  return all;
}

CompiledKernel Call::compile(const std::string& arch) const {
  const std::vector<CompiledKernel> all = compile_all(arch);
  const auto own = all.begin() + static_cast<std::ptrdiff_t>(own_);
  std::vector<CompiledKernel>& earlier = own->compilation_->earlier;
  earlier.insert(earlier.begin(), all.begin(), own);
  own->compilation_->later.assign(own + 1, all.end());
  return *own;
}

Call Call::with(KernelOptions options) const {
  Call changed = *this;
  Chain::Steps& steps = Chain::edit(changed.chain_);
  for (Step& step : steps) {
    step.options_in_key = &step == &steps[own_]
                              ? options
                              : step.options_in_key.value_or(Access::state(step.kernel).options);
    step.kernel = step.kernel.with(options, grid_.at);
  }
  return changed;
}

Call Call::named(std::initializer_list<std::pair<const char*, const Tensor&>> names) const {
  Call changed = *this;
  for (Step& step : Chain::edit(changed.chain_)) {
    step.names.resize(step.arguments.size());
    for (int i = 0; i < count_of(step.arguments); ++i) {
      std::string found;
      for (const auto& [name, tensor] : names)
        if (step.tensor(i) && runtime::are_one_view(*step.tensor(i), tensor))
          found += fmt::format("{}{}", found.empty() ? "" : " = ", name);
      if (!found.empty()) step.names[i] = found;
    }
  }
  return changed;
}

} // namespace tilejit
