#include "precompile.h"

#include "chain.h"
#include "kernel_state.h"
#include "parallel.h"
#include "preamble.h"

#include <llvm/ADT/MapVector.h>

namespace tilejit {

using detail::Access;

std::vector<std::vector<Argument>> runtime::argument_lists(ArrayRef<Step> steps) {
  std::vector<std::vector<Argument>> lists;
  for (const Step& step : steps) {
    const Arguments list = step.list();
    lists.emplace_back(list.begin(), list.end());
  }
  return lists;
}

std::vector<runtime::Plan> runtime::prepare_all(Device device, ArrayRef<Step> steps,
                                                ArrayRef<Launch> launches) {
  // One step for each variant, so that no thread merely waits for another.
  llvm::MapVector<Runnable*, size_t> work;
  std::vector<Plan> plans;
  for (size_t i = 0; i < steps.size(); ++i) {
    plans.push_back(Access::state(steps[i].kernel).plan_for(device, launches[i]));
    for (Runnable* kernel : plans.back().kernels)
      if (!kernel->is_ready) work.insert({kernel, i});
  }
  in_parallel(work.size(), [&](size_t number) {
    const auto [kernel, i] = work.begin()[static_cast<std::ptrdiff_t>(number)];
    Access::state(steps[i].kernel).prepare(device, *kernel, launches[i]);
  });
  return plans;
}

void precompile(Device device, const std::vector<Call>& calls) {
  std::vector<runtime::Step> steps;
  for (const Call& call : calls)
    llvm::append_range(steps,
                       Access::chain(runtime::with_preambles(call, device))->placed_steps(device));
  const std::vector<std::vector<Argument>> arguments = runtime::argument_lists(steps);
  std::vector<runtime::Launch> launches;
  for (const auto& [step, list] : llvm::zip(steps, arguments))
    launches.push_back(Access::state(step.kernel).launch_of(step.grid, list));
  runtime::prepare_all(device, steps, launches);
}

} // namespace tilejit
