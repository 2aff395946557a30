#include "tuning/describe.h"

#include "chain.h"
#include "disk_cache.h"
#include "kernel_state.h"

#include <fmt/ranges.h>

namespace tilejit::runtime {
namespace {

std::string describe_argument(const Launch& launch, int position) {
  using detail::Access;
  if (const Tensor* tensor = Access::tensor(launch.arguments[position]))
    return fmt::format("{}[{}]/[{}]@{}", tensor->dtype(), fmt::join(tensor->shape(), ", "),
                       fmt::join(tensor->strides(), ", "),
                       power_of_two_in(reinterpret_cast<std::intptr_t>(tensor->data()), 16));
  if (const detail::List* list = launch.list(position)) {
    int64_t elements = 0;
    for (const Tensor& tensor : list->tensors) elements += tensor.size();
    return fmt::format("{}[{} in {}]", list->tensors[0].dtype(), elements, list->tensors.size());
  }
  if (position < count_of(launch.parameters) &&
      launch.parameters[position].kind == detail::Parameter::Kind::scalar)
    return "_";
  return std::to_string(static_cast<int64_t>(Access::literal(launch.arguments[position]).bits));
}

/// Defaults are left out, so that a new option changes no key. So is `keeps_tile`, which some ready
/// kernels set.
std::string describe_options(const KernelOptions& options) {
  std::string text;
  for (const auto& [name, value] : {std::pair("warps", options.warps),
                                    {"stages", options.stages},
                                    {"max_sm", options.max_sm},
                                    {"as_sm", options.as_sm},
                                    {"runner_up", options.runner_up},
                                    {"fast_math", options.fast_math},
                                    {"batch_invariant", options.batch_invariant}})
    if (value) text += fmt::format(" {}={}", name, value);
  return text + (options.regroup ? "" : " regroup=0") + (options.hints ? "" : " hints=0");
}

std::string describe_candidate(const Call& call) {
  std::vector<std::string> steps;
  for (const Step& step : detail::Access::chain(call)->placed_steps(Device::cpu())) {
    const Arguments list = step.list();
    const detail::KernelState& kernel = detail::Access::state(step.kernel);
    std::vector<std::string> arguments(list.size());
    for (int i = 0; i < count_of(list); ++i)
      arguments[i] = describe_argument(kernel.launch_of(step.grid, list), i);
    steps.push_back(fmt::format("{}({}) grid={}{}", kernel.name, fmt::join(arguments, ", "),
                                fmt::join(step.grid.size, "x"),
                                describe_options(step.options_in_key.value_or(kernel.options))));
  }
  return fmt::format("{}", fmt::join(steps, "; "));
}

} // namespace

Problem describe_problem(Device device, const std::vector<Call>& candidates) {
  Problem problem;
  problem.device = StringRef(device.name()).split(" (cuda:").first;
  for (const Call& call : candidates) problem.candidates.push_back(describe_candidate(call));
  problem.key = digest(fmt::format("{}\n{}", problem.device, fmt::join(problem.candidates, "\n")));
  return problem;
}

} // namespace tilejit::runtime
