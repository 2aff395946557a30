#include "backend.h"
#include "steps.h"
#include "temporaries.h"

namespace tilejit {
namespace {

using detail::Access;
using detail::Step;

void for_each_step(const Call& call, const runtime::Temporaries& temporaries,
                   runtime::StepVisitor visit) {
  for (const Step& step : Access::steps(call)) {
    SmallVector<Argument, limits::parameters> arguments;
    for (const Step::Held& held : step.arguments) {
      if (const auto* tensor = std::get_if<Tensor>(&held))
        arguments.emplace_back(*tensor);
      else if (const auto* temporary = std::get_if<Temporary>(&held))
        arguments.emplace_back(*temporaries.find(*temporary));
      else
        arguments.push_back(std::get<Argument>(held));
    }
    visit(step, arguments);
  }
}

} // namespace

void runtime::inspect_steps(const Call& call, Device device, StepVisitor visit) {
  Temporaries temporaries(call);
  temporaries.place(device, std::bit_cast<void*>(std::uintptr_t{1} << 62)); // beyond real memory
  for_each_step(call, temporaries, visit);
}

Temporary::Temporary(const Shape& shape, const Shape& strides, DType dtype, Location at) {
  if (llvm::any_of(strides, [](int64_t stride) { return stride < 0; }))
    fail(at, "the strides of a temporary cannot be negative, as in {}", shape_text(strides));
  static uint64_t never_read;
  form_ =
      std::make_shared<Tensor>(Tensor::wrap(Device::cpu(), &never_read, shape, strides, dtype, at));
}

void Call::launch(const Stream& stream) const {
  runtime::Temporaries temporaries(*this);
  const auto launch_with = [&](void* memory) {
    temporaries.place(stream.device(), memory);
    for_each_step(*this, temporaries, [&](const Step& step, std::span<const Argument> arguments) {
      step.kernel.launch_list(stream, step.grid, arguments);
    });
  };
  if (temporaries.bytes() == 0) return launch_with(nullptr);
  Access::backend(stream.device())
      .lend(stream.handle(), temporaries.bytes(), grid().at, launch_with);
}

Call Call::preceded_by(const Call& first) const {
  Call both = first.followed_by(*this);
  both.own_ = first.steps_.size() + own_;
  return both;
}

Call Call::followed_by(const Call& next) const {
  Call both = *this;
  llvm::append_range(both.steps_, next.steps_);
  return both;
}

CompiledKernel Call::compile(const std::string& arch) const {
  std::vector<CompiledKernel> built;
  runtime::inspect_steps(
      *this, Device::cpu(), [&](const Step& step, std::span<const Argument> arguments) {
        if (&step == &steps_[own_])
          built.push_back(step.kernel.compile_list({arch, step.grid}, arguments));
      });
  return built.front();
}

Call Call::with(KernelOptions options) const {
  Call changed = *this;
  changed.steps_[own_].kernel = steps_[own_].kernel.with(options, grid().at);
  return changed;
}

} // namespace tilejit
