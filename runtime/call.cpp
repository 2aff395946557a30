#include "chain.h"
#include "kernel_state.h"
#include "parallel.h"

namespace tilejit {

using detail::Access;
using detail::Chain;
using runtime::Step;

struct detail::Recording {
  Call call;
  Device device;
  std::shared_ptr<void> temporaries = {};
  Replay replay = {};
};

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

Graph Call::capture(Device device) const {
  precompile(device, {*this});
  const auto recording = std::make_shared<detail::Recording>(detail::Recording{*this, device});
  if (!device.is_gpu()) return Graph(recording);
  // Replays of one graph never overlap, so they can all have the same memory.
  if (const size_t bytes = chain_->temporaries().bytes())
    recording->temporaries = Access::backend(device).allocate(bytes, grid_.at);
  recording->replay = Access::backend(device).capture(device.new_stream(), [&](const Stream& on) {
    chain_->launch(on, recording->temporaries.get());
  });
  return Graph(recording);
}

void Graph::launch(const Stream& stream, Location at) const {
  const auto& [call, device, temporaries, replay] = *recording_;
  if (stream.device() != device)
    fail(at, "this graph was captured for {}, but the stream is on {}", device.name(),
         stream.device().name());
  // CUDA cannot capture the launch of a graph.
  if (!replay || Access::backend(device).is_capturing(stream.handle())) return call.launch(stream);
  replay(stream.handle());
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
  own->compilation_->earlier.assign(all.begin(), own);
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

void precompile(Device device, const std::vector<Call>& calls) {
  // One step for each variant, so that no thread merely waits for another.
  std::vector<std::pair<Step, runtime::Runnable*>> work;
  DenseSet<const void*> seen;
  for (const Call& call : calls)
    for (const Step& step : Access::chain(call)->placed_steps(device)) {
      detail::KernelState& state = Access::state(step.kernel);
      const runtime::Plan plan = state.plan_for(device, state.launch_of(step.grid, step.list()));
      for (runtime::Runnable* kernel : plan.kernels)
        if (!kernel->is_ready && seen.insert(kernel).second) work.emplace_back(step, kernel);
    }
  runtime::in_parallel(work.size(), [&](size_t i) {
    const auto& [step, kernel] = work[i];
    detail::KernelState& state = Access::state(step.kernel);
    state.prepare(device, *kernel, state.launch_of(step.grid, step.list()));
  });
}

} // namespace tilejit
