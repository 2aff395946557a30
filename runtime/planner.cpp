#include "planner.h"

#include "schedule/tiler.h"

namespace tilejit::runtime {

using codegen::Tiler;
using codegen::Tiling;

struct Planner::Choices {
  std::unique_ptr<Tiler> tiler;
  std::mutex mutex = {};
  std::map<std::pair<Tiler::Sizes, bool>, Plan> plans = {};
  std::map<std::pair<Tiling, codegen::GridFacts>, Runnable> kernels = {};
};

void Plan::launch(detail::Backend& backend, void* stream, Launch launch) const {
  if (shares == 1) return kernels[0]->executable->launch(stream, launch);
  const auto launch_in = [&](void* memory) {
    launch.workspace = {static_cast<std::byte*>(memory), offsets, shares};
    for (const Runnable* kernel : kernels) {
      kernel->executable->launch(stream, launch);
      launch.may_start_early = true;
    }
  };
  // A graph has a workspace of its own.
  if (launch.workspace.memory) return launch_in(launch.workspace.memory);
  backend.lend(stream, offsets.back(), launch.at, launch_in);
}

Planner::Planner(std::shared_ptr<Variant> written, std::shared_ptr<codegen::Palettes> palettes)
    : as_written_{std::move(written)}, palettes_(std::move(palettes)) {
  if (auto tiler = codegen::tiler_for(this->written().function(), this->written().request()))
    choices_.reset(new Choices{std::move(tiler)});
}

Planner::~Planner() = default;

Plan Planner::plan_for(const Launch& launch) {
  Plan made = plan(launch, false);
  if (choices_)
    made.misaligned = choices_->tiler->worth_aligning(
        [&](const ir::Input& input) { return launch.input(input); });
  return made;
}

std::shared_ptr<Variant> Planner::portable_for(const Launch& launch) {
  return plan(launch, true).kernels[0]->variant;
}

Plan Planner::plan(const Launch& launch, bool portable) {
  if (!choices_) return as_written();
  auto& [tiler, mutex, plans, kernels] = *choices_;
  const Tiler::Sizes sizes =
      tiler->measure([&](const ir::Input& input) { return launch.input(input); });
  const std::lock_guard lock(mutex);
  if (const auto found = plans.find({sizes, portable}); found != plans.end()) return found->second;

  const Tiler::Choice choice = tiler->choose(sizes, portable, *palettes_);
  Plan made{{}, choice.shares, {0}};
  for (const size_t bytes : choice.partial_bytes)
    made.offsets.push_back(made.offsets.back() + round_up(static_cast<int64_t>(bytes), 256));
  for (int i = 0; i < (choice.shares > 1 ? 2 : 1); ++i) {
    codegen::Request request = written().request();
    request.tiling = choice.tilings[i];
    request.facts.grid = choice.grids[i];
    if (request.options.batch_invariant) request.facts.grid.forget_sizes();
    if (choice.shares > 1) {
      for (codegen::ArgumentFacts facts : tiler->workspace_facts()) {
        facts.same_as = static_cast<std::uint8_t>(request.facts.arguments.size());
        request.facts.arguments.push_back(facts);
      }
    }
    Runnable& kernel = kernels[{request.tiling, request.facts.grid}];
    if (!kernel.variant) kernel.variant = std::make_shared<Variant>(written(), std::move(request));
    made.kernels.push_back(&kernel);
  }
  constexpr size_t most_kept = 1 << 14;
  if (plans.size() == most_kept) plans.clear();
  return plans[{sizes, portable}] = made;
}

} // namespace tilejit::runtime
