#include "bindings.h"
#include "kernel_state.h"
#include "preamble.h"

#include <fmt/ranges.h>
#include <llvm/Support/SaveAndRestore.h>

namespace tilejit {

namespace {

/// A grid that fills the chip, along the axes that the kernel asks about.
codegen::GridFacts large_grid(const detail::KernelState& kernel, const codegen::Facts& facts) {
  codegen::GridFacts grid{.total_bits = 15};
  ir::walk(*dsl::trace(kernel.name, kernel.at, kernel.definition.trace, facts.signature())->body,
           [&](const ir::Op& op) {
             if (op.opcode == ir::Opcode::block_id)
               grid.axis_bits[op.get<ir::GridAxis>().axis] = codegen::GridFacts::max_axis_bits;
           });
  return grid;
}

void check_definition(const detail::Definition& definition, const KernelOptions& options,
                      Location at) {
  if (count_of(definition.parameters) > limits::parameters)
    fail(at, "a kernel has at most {} parameters", limits::parameters);
  if (options.warps != 0 && (!is_power_of_two(options.warps) || options.warps > 32))
    fail(at, "warps must be a power of two up to 32, not {}", options.warps);
  if (options.stages < 0 || options.stages > 16)
    fail(at, "stages must be at most 16, not {}", options.stages);
  if (options.max_sm != 0 && options.max_sm < 75)
    fail(at, "max_sm must be at least 75, not {}", options.max_sm);
  if (options.as_sm != 0 && options.as_sm < 75)
    fail(at, "as_sm must be at least 75, not {}", options.as_sm);
  if (options.runner_up < 0) fail(at, "runner_up cannot be negative, but is {}", options.runner_up);
}

thread_local std::vector<std::weak_ptr<detail::KernelState>>* collected = nullptr;

} // namespace

Kernel::Kernel(std::string name, detail::Definition definition, KernelOptions options, Location at)
    : state_(std::make_shared<detail::KernelState>(std::move(name), std::move(definition), options,
                                                   at)) {
  if (collected)
    collected->emplace_back(state_);
  else
    check_definition(state_->definition, options, at);
}

std::vector<Kernel> detail::kernels_made_by(const std::function<void()>& action) {
  std::vector<std::weak_ptr<KernelState>> states;
  {
    const llvm::SaveAndRestore<decltype(collected)> collecting(collected, &states);
    action();
  }
  std::vector<Kernel> kernels;
  for (const std::weak_ptr<KernelState>& made : states)
    if (const std::shared_ptr<KernelState> state = made.lock())
      kernels.push_back(Access::kernel(state->name, state->definition, state->options, state->at));
  return kernels;
}

DType detail::dtype_named(const std::string& name) {
  std::vector<std::string> names;
  for (int i = 0; ir::is_valid(static_cast<DType>(i)); ++i)
    if (names.emplace_back(name_of(static_cast<DType>(i))) == name) return static_cast<DType>(i);
  fail({}, "{} is no type; they are {}", in_quotes(name), fmt::join(names, ", "));
}

void Kernel::launch_list(const Stream& stream, const Grid& grid,
                         std::span<const Argument> args) const {
  const runtime::Launch launch = state_->launch_of(grid, args);
  const runtime::Plan plan = state_->prepare(stream.device(), launch, /*is_launching=*/true);
  if (plan.preamble)
    runtime::after_preamble(*this, grid, args, plan.preamble).launch(stream);
  else if (!plan.kernels.empty())
    plan.launch(detail::Access::backend(stream.device()), stream.handle(), launch);
}

CompiledKernel Kernel::compile_list(const Target& target, std::span<const Argument> args) const {
  const runtime::Launch launch =
      state_->launch_of(target.grid.value_or(Grid(1, 1, 1, target.at)), args);
  codegen::Facts facts = runtime::find_facts(launch, state_->options, std::nullopt);
  if (!target.grid) facts.grid = large_grid(*state_, facts);
  const auto planner = state_->specialize(target.arch, 0, facts, launch.at);
  // With no grid there is nothing to choose a tile for.
  const runtime::Plan plan = target.grid ? planner->plan_for(launch) : planner->as_written();
  if (plan.preamble) {
    CompiledKernel built =
        runtime::after_preamble(*this, *target.grid, args, plan.preamble).compile(target.arch);
    built.compilation_->portable = planner->portable_for(launch);
    built.compilation_->names.clear();
    return built;
  }
  for (const runtime::Runnable* kernel : plan.kernels) {
    state_->dump(*kernel->variant, launch);
    kernel->variant->lowered();
  }
  const std::shared_ptr<runtime::Variant>& first = plan.kernels[0]->variant;
  return CompiledKernel(std::make_shared<detail::Compilation>(
      detail::Compilation{first, plan.shares > 1 ? plan.kernels[1]->variant : nullptr,
                          target.grid ? planner->portable_for(launch) : first,
                          runtime::samples_of(launch), launch.at}));
}

Kernel Kernel::with(KernelOptions options, Location at) const {
  const std::lock_guard lock(state_->others_mutex);
  if (options == state_->options) return *this;
  for (const Kernel& other : state_->others)
    if (other.state_->options == options) return other;
  return state_->others.emplace_back(Kernel(state_->name, state_->definition, options, at));
}

const std::string& Kernel::name() const { return state_->name; }

std::string CompiledKernel::ir() const { return compilation_->variant->ir(); }
std::string CompiledKernel::cuda() const { return compilation_->variant->lowered().cuda; }
std::string CompiledKernel::ptx() const { return compilation_->variant->binary().ptx; }
std::string CompiledKernel::cubin() const { return compilation_->variant->binary().cubin; }

Report CompiledKernel::report() const {
  const detail::Compilation& built = *compilation_;
  const auto report_on = [&](runtime::Variant& variant) {
    Report report = runtime::make_report(variant, built.samples, built.at);
    for (AccessReport& access : report.accesses)
      if (access.argument < count_of(built.names)) access.name = built.names[access.argument];
    return report;
  };
  Report report = report_on(*built.variant);
  if (built.combine) report.later.push_back(report_on(*built.combine));
  for (const CompiledKernel& other : built.earlier) report.earlier.push_back(other.report());
  for (const CompiledKernel& other : built.later) report.later.push_back(other.report());
  return report;
}

} // namespace tilejit
