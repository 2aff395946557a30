#include "planner.h"

#include "analysis/flat_grid.h"
#include "schedule/tiler.h"

namespace tilejit::runtime {

using codegen::FlatGrid;
using codegen::Tiler;
using codegen::Tiling;

constexpr size_t most_sizes_kept = 1 << 14;

struct Planner::Choices {
  std::unique_ptr<Tiler> tiler;
  bool unflattens = false;
  std::mutex mutex = {};
  std::map<std::pair<Tiler::Sizes, bool>, Plan> plans = {};
  std::map<std::pair<Tiling, codegen::GridFacts>, Runnable> kernels = {};
};

struct Planner::Flat {
  std::unique_ptr<FlatGrid> grid;
  Choices choices;
  std::map<FlatGrid::Key, std::optional<std::array<int64_t, 3>>> boxes = {};

  std::optional<std::array<int64_t, 3>> box_for(const Launch& launch) {
    const FlatGrid::Key key =
        grid->key([&](const ir::Input& input) { return launch.input(input); });
    const std::lock_guard lock(choices.mutex);
    if (const auto found = boxes.find(key); found != boxes.end()) return found->second;
    if (boxes.size() == most_sizes_kept) boxes.clear();
    return boxes[key] = grid->box(key);
  }
};

void Plan::launch(detail::Backend& backend, void* stream, Launch launch) const {
  if (unflattened) launch.flat_grid = std::exchange(launch.grid, *unflattened);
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
  const ir::Function& function = this->written().function();
  codegen::Request request = this->written().request();
  if (auto tiler = codegen::tiler_for(function, request))
    choices_.reset(new Choices{std::move(tiler)});
  const int sides = choices_ ? choices_->tiler->free_sides() : 0;
  if (auto grid = sides < 2 ? codegen::flat_grid_of(function, request) : nullptr) {
    request.tiling.unflattens = true;
    if (auto tiler = codegen::tiler_for(function, request); tiler && tiler->free_sides() > sides)
      flat_.reset(new Flat{std::move(grid), {std::move(tiler), true}});
  }
}

Planner::~Planner() = default;

Plan Planner::plan_for(const Launch& launch) {
  const std::optional<std::array<int64_t, 3>> box = flat_ ? flat_->box_for(launch) : std::nullopt;
  Choices* choices = box ? &flat_->choices : choices_.get();
  if (!choices) return as_written();
  Launch sized = launch;
  sized.grid = box.value_or(launch.grid);
  Plan made = plan(*choices, sized, false);
  const auto input = [&](const ir::Input& which) { return sized.input(which); };
  made.preamble = {choices->tiler->worth_aligning(input), choices->tiler->worth_scanning(input)};
  made.unflattened = box;
  return made;
}

std::shared_ptr<Variant> Planner::portable_for(const Launch& launch) {
  return (choices_ ? plan(*choices_, launch, true) : as_written()).kernels[0]->variant;
}

Plan Planner::plan(Choices& choices, const Launch& launch, bool portable) {
  auto& [tiler, unflattens, mutex, plans, kernels] = choices;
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
    request.tiling.unflattens = unflattens;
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
  if (plans.size() == most_sizes_kept) plans.clear();
  return plans[{sizes, portable}] = made;
}

} // namespace tilejit::runtime
