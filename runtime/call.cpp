#include "chain.h"
#include "environment.h"
#include "kernel_state.h"

namespace tilejit {

using detail::Access;
using detail::Chain;
using runtime::Step;

namespace {

std::string arch_of(int sm) { return fmt::format("sm_{}{}", sm, sm == 90 ? "a" : ""); }

/// Has each step that was made by target take its grid and arguments for `arch`, or its `as_sm`.
void retarget(std::shared_ptr<Chain>& chain, const std::string& arch) {
  if (llvm::none_of(chain->steps(), [](const Step* step) { return step->maker; })) return;
  std::map<std::shared_ptr<const Step::Maker>, std::pair<Call, std::shared_ptr<const Step::Maker>>>
      remade;
  for (Step& step : Chain::edit(chain)) {
    const int as_sm = Access::state(step.kernel).options.as_sm;
    const std::string wanted = as_sm ? arch_of(as_sm) : arch;
    if (!step.maker || wanted.empty() || wanted == step.maker->arch) continue;
    if (!remade.contains(step.maker))
      remade.try_emplace(step.maker, step.maker->make(wanted),
                         std::make_shared<Step::Maker>(Step::Maker{step.maker->make, wanted}));
    const auto& [call, maker] = remade.at(step.maker);
    const ArrayRef<const Step*> steps = Access::chain(call)->steps();
    if (step.place >= steps.size() || steps[step.place]->kernel.name() != step.kernel.name())
      fail(step.grid.at, "the function given to by_target makes other kernels for {} than for {}",
           wanted, step.maker->arch);
    step.grid = steps[step.place]->grid;
    step.arguments = steps[step.place]->arguments;
    step.maker = maker;
  }
  // Its temporaries have changed.
  chain = std::make_shared<Chain>(std::move(Chain::edit(chain)));
}

} // namespace

Call Call::by_target(Device device, std::function<Call(const std::string&)> make) {
  const int as_sm = device.is_gpu() ? runtime::as_sm_in_environment({}) : 0;
  const auto maker = std::make_shared<Step::Maker>(
      Step::Maker{std::move(make), as_sm ? arch_of(as_sm) : device.arch()});
  Call call = maker->make(maker->arch);
  for (size_t place = 0; Step & step : Chain::edit(call.chain_))
    std::tie(step.maker, step.place) = std::pair(maker, place++);
  return call;
}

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
  Call call = *this;
  retarget(call.chain_, arch);
  for (const Step& step : call.chain_->placed_steps(Device::cpu()))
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
  if (!options.as_sm) return changed;
  retarget(changed.chain_, "");
  changed.grid_ = changed.chain_->steps()[own_]->grid;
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
