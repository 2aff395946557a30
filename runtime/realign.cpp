#include "realign.h"

#include "chain.h"
#include "kernel_state.h"
#include "target/target.h"

#include <deque>
#include <numeric>

namespace tilejit::runtime {

Call on_aligned_copies(const Kernel& kernel, const Grid& grid, std::span<const Argument> arguments,
                       std::uint64_t misaligned) {
  Arguments changed(arguments.begin(), arguments.end());
  std::deque<Temporary> copies;
  std::vector<Call> before;
  for (; misaligned; misaligned &= misaligned - 1) {
    Argument& argument = changed[std::countr_zero(misaligned)];
    const Tensor& tensor = *detail::Access::tensor(argument);
    // The axes keep their order in memory, and each row starts a line.
    std::vector<int> order(tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    llvm::stable_sort(order, [&](int a, int b) {
      return std::pair(tensor.shape(a) == 1, std::abs(tensor.strides()[a])) >
             std::pair(tensor.shape(b) == 1, std::abs(tensor.strides()[b]));
    });
    Shape strides(order.size());
    int64_t covered = 1;
    for (const int axis : llvm::reverse(order)) {
      strides[axis] = covered;
      covered =
          round_up(covered * tensor.shape(axis), codegen::line_bytes / size_of(tensor.dtype()));
    }
    const Tensor& copy = copies.emplace_back(tensor.shape(), strides, tensor.dtype(), grid.at);
    before.push_back(copying(copy.permute(order), tensor.permute(order), grid.at));
    argument = copy;
  }
  Call call = Call::from_list(kernel, grid, changed);
  for (const Call& copy : before) call = call.preceded_by(copy);
  return call;
}

Call with_aligned_copies(const Call& call, Device device) {
  const auto& chain = detail::Access::chain(call);
  const std::vector<Step> placed_steps = chain->placed_steps(device);
  std::optional<Call> whole;
  for (const auto& [step, placed] : llvm::zip(chain->steps(), placed_steps)) {
    detail::KernelState& state = detail::Access::state(step->kernel);
    const Plan plan = state.plan_for(device, state.launch_of(placed.grid, placed.list()));
    const Call next = on_aligned_copies(step->kernel, step->grid, step->list(), plan.misaligned);
    whole = whole ? whole->followed_by(next) : next;
  }
  return *whole;
}

} // namespace tilejit::runtime
