#include "backend.h"
#include "steps.h"

#include <map>

namespace tilejit {
namespace {

using detail::Access;
using detail::Step;

size_t bytes_of(const Tensor& form) {
  return runtime::span_of(form).second * size_of(form.dtype());
}

/// `place` gives memory to each temporary once, and it is held until the last step is done.
void for_each_step(const Call& call, function_ref<Tensor(const Tensor& form)> place,
                   runtime::StepVisitor visit) {
  std::map<const Tensor*, Tensor> placed;
  const auto tensor_for = [&](const Temporary& temporary) -> const Tensor& {
    const Tensor* form = &Access::form(temporary);
    const auto found = placed.find(form);
    return (found != placed.end() ? found : placed.emplace(form, place(*form)).first)->second;
  };
  for (const Step& step : Access::steps(call)) {
    SmallVector<Argument, limits::parameters> arguments;
    for (const Step::Held& held : step.arguments) {
      if (const auto* tensor = std::get_if<Tensor>(&held))
        arguments.emplace_back(*tensor);
      else if (const auto* temporary = std::get_if<Temporary>(&held))
        arguments.emplace_back(tensor_for(*temporary));
      else
        arguments.push_back(std::get<Argument>(held));
    }
    visit(step, arguments);
  }
}

} // namespace

void runtime::inspect_steps(const Call& call, Device device, StepVisitor visit) {
  std::uintptr_t next = std::uintptr_t{1} << 62; // beyond any real memory
  const auto place = [&](const Tensor& form) {
    const std::uintptr_t address = next;
    next += round_up(static_cast<int64_t>(bytes_of(form)), 256);
    return Access::moved(form, device, std::bit_cast<void*>(address), nullptr);
  };
  for_each_step(call, place, visit);
}

Temporary::Temporary(const Shape& shape, const Shape& strides, DType dtype, Location at) {
  if (llvm::any_of(strides, [](int64_t stride) { return stride < 0; }))
    fail(at, "the strides of a temporary cannot be negative, as in {}", shape_text(strides));
  static uint64_t never_read;
  form_ =
      std::make_shared<Tensor>(Tensor::wrap(Device::cpu(), &never_read, shape, strides, dtype, at));
}

void Call::launch(const Stream& stream) const {
  const auto place = [&](const Tensor& form) {
    const std::shared_ptr<void> memory =
        form.size() == 0 ? nullptr
                         : Access::backend(stream.device())
                               .allocate_in_order(stream.handle(), bytes_of(form), grid().at);
    return Access::moved(form, stream.device(), memory.get(), memory);
  };
  for_each_step(*this, place, [&](const Step& step, std::span<const Argument> arguments) {
    step.kernel.launch_list(stream, step.grid, arguments);
  });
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
