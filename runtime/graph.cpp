// A Call as a CUDA graph. All that runs before each kernel is known, so where the GPU can, the
// kernel starts early, and reads what none of those write while they end.
#include "chain.h"
#include "kernel_state.h"
#include "preamble.h"
#include "precompile.h"

namespace tilejit {
namespace {

using detail::Access;
using runtime::Step;

/// The bytes that the steps so far write.
class WrittenBytes {
public:
  bool overlaps(const Tensor& tensor) const {
    const runtime::Addresses bytes = runtime::addresses_of(tensor);
    const auto next = starts_by_end_.upper_bound(bytes.first);
    return next != starts_by_end_.end() && next->second < bytes.end;
  }

  void add(const Tensor& tensor) {
    auto [first, end] = runtime::addresses_of(tensor);
    for (auto next = starts_by_end_.lower_bound(first);
         next != starts_by_end_.end() && next->second <= end; next = starts_by_end_.erase(next)) {
      first = std::min(first, next->second);
      end = std::max(end, next->first);
    }
    starts_by_end_[end] = first;
  }

private:
  std::map<std::uintptr_t, std::uintptr_t> starts_by_end_;
};

std::vector<runtime::Launch> launches_of(Device device, ArrayRef<Step> steps,
                                         ArrayRef<std::vector<Argument>> arguments) {
  const bool is_dependent = Access::backend(device).has_dependent_launch();
  std::vector<runtime::Launch> launches;
  WrittenBytes written;
  for (const auto& [step, list] : llvm::zip(steps, arguments)) {
    detail::KernelState& state = Access::state(step.kernel);
    runtime::Launch& launch = launches.emplace_back(state.launch_of(step.grid, list));
    if (!is_dependent) continue;
    uint64_t settled = 0;
    for (int i = 0; i < count_of(list); ++i)
      if (step.tensor(i) && !written.overlaps(*step.tensor(i))) settled |= uint64_t{1} << i;
    launch.settled = settled;
    const runtime::Plan plan = state.plan_for(device, launch);
    for (int i = 0; i < count_of(list) && !plan.kernels.empty(); ++i)
      if (plan.kernels[0]->variant->writes(i)) written.add(*step.tensor(i));
  }
  return launches;
}

} // namespace

struct detail::Recording {
  Call call;
  Device device;
  std::vector<runtime::Plan> plans;
  /// The temporaries, and then one workspace for all the plans.
  size_t workspace_at = 0, bytes = 0;
  std::shared_ptr<void> memory = {};
  Replay replay = {};
  bool overlaps = Access::backend(device).has_dependent_launch();

  void enqueue(const Stream& stream, void* block) const {
    const runtime::Plan* plan = plans.data();
    bool follows_kernel = false;
    Access::chain(call)->run(
        stream, block, [&](const Step& step, std::span<const Argument> list, bool follows_fill) {
          runtime::Launch launch = Access::state(step.kernel).launch_of(step.grid, list);
          launch.may_start_early = overlaps && follows_kernel && !follows_fill;
          if (plan->shares > 1)
            launch.workspace.memory = static_cast<std::byte*>(block) + workspace_at;
          follows_kernel = launch.may_start_early || !plan->kernels.empty();
          if (!plan->kernels.empty())
            plan->launch(Access::backend(device), stream.handle(), launch);
          ++plan;
        });
  }
};

Graph Call::capture(Device device) const {
  const Call whole = runtime::with_preambles(*this, device);
  const std::vector<Step> steps = whole.chain_->placed_steps(device);
  const std::vector<std::vector<Argument>> arguments = runtime::argument_lists(steps);
  const auto recording = std::make_shared<detail::Recording>(detail::Recording{
      whole, device, runtime::prepare_all(device, steps, launches_of(device, steps, arguments))});
  recording->bytes = recording->workspace_at =
      round_up(static_cast<int64_t>(whole.chain_->temporaries().bytes()), 256);
  for (const runtime::Plan& plan : recording->plans)
    if (plan.shares > 1)
      recording->bytes = std::max(recording->bytes, recording->workspace_at + plan.offsets.back());
  if (!device.is_gpu()) return Graph(recording);
  // Replays of one graph never overlap, so they can all have the same memory.
  detail::Backend& backend = Access::backend(device);
  if (recording->bytes) recording->memory = backend.allocate(recording->bytes, grid_.at);
  recording->replay = backend.capture(device.new_stream(), [&](const Stream& on) {
    recording->enqueue(on, recording->memory.get());
  });
  return Graph(recording);
}

void Graph::launch(const Stream& stream, Location at) const {
  const detail::Recording& recording = *recording_;
  if (stream.device() != recording.device)
    fail(at, "this graph was captured for {}, but the stream is on {}", recording.device.name(),
         stream.device().name());
  detail::Backend& backend = Access::backend(recording.device);
  // CUDA cannot capture the launch of a graph.
  if (recording.replay && !backend.is_capturing(stream.handle()))
    return recording.replay(stream.handle());
  if (recording.bytes == 0) return recording.enqueue(stream, nullptr);
  backend.lend(stream.handle(), recording.bytes, at,
               [&](void* memory) { recording.enqueue(stream, memory); });
}

} // namespace tilejit
