#include "tilejit/tune.h"

#include "chain.h"
#include "kernel_state.h"
#include "parallel.h"
#include "tuning/describe.h"
#include "tuning/stand_ins.h"

#include <unistd.h>

#include <chrono>

namespace tilejit {
namespace {

/// One line on stderr that rewrites itself, if that is a terminal.
class Progress {
public:
  Progress(const char* doing, size_t total) : doing_(doing), total_(total) { advance(0); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { show(""); }

  void advance(size_t count = 1) {
    const std::lock_guard lock(mutex_);
    show(fmt::format("tilejit: {} candidates, {} of {}", doing_, done_ += count, total_));
  }

private:
  static void show(const std::string& line) {
    if (isatty(STDERR_FILENO)) std::fputs(("\r\033[K" + line).c_str(), stderr);
  }

  const char* doing_;
  size_t total_, done_ = 0;
  std::mutex mutex_;
};

class Candidate {
public:
  Candidate(const Call& call, Device device, Location at) : call_(call), device_(device), at_(at) {}

  bool works() const { return trial.failure.empty(); }

  void compile() {
    attempt([&] {
      detail::Chain& chain = *detail::Access::chain(call_);
      const std::vector<runtime::Step> placed = chain.placed_steps(device_);
      for (auto [step, held] : llvm::zip(placed, chain.steps())) {
        detail::KernelState& kernel = detail::Access::state(step.kernel);
        const runtime::Plan plan =
            kernel.prepare(device_, kernel.launch_of(step.grid, step.list()));
        for (int i = 0; !plan.kernels.empty() && i < count_of(step.arguments); ++i) {
          if (!plan.kernels[0]->variant->writes(i)) continue;
          if (!held->tensor(i)) fail(at_, "tune cannot try a kernel that writes a TensorList");
          written_.push_back(held->tensor(i));
        }
      }
    });
  }

  /// `trial.seconds` becomes the mean of all its timings.
  void time() {
    attempt([&] {
      const double seconds = seconds_for(runtime::on_stand_ins(call_, written_, device_, at_));
      trial.seconds += (seconds - trial.seconds) / ++timings_;
    });
  }

  Trial trial;

private:
  void attempt(function_ref<void()> action) {
    try {
      if (works()) action();
    } catch (const std::exception& error) {
      trial = {0, *error.what() ? error.what() : "it threw an exception"};
    }
  }

  double seconds_for(const Call& call) const {
    if (!device_.is_gpu()) {
      const auto start = std::chrono::steady_clock::now();
      call.launch(device_.stream());
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    const auto mean_of = [&](int launches) {
      return device_.time([&](const Stream& stream) {
        for (int i = 0; i < launches; ++i) call.launch(stream);
      }) / launches;
    };
    // Enough launches that starting the graph counts for little.
    const double once = mean_of(1), launches = std::min(500e-6 / std::max(once, 1e-9), 50.0);
    return launches < 2 ? once : mean_of(static_cast<int>(launches));
  }

  const Call& call_;
  Device device_;
  Location at_;
  std::vector<const Tensor*> written_;
  int timings_ = 0;
};

void compile_all(std::vector<Candidate>& candidates) {
  Progress progress("compiling", candidates.size());
  runtime::in_parallel(candidates.size(), [&](size_t i) {
    candidates[i].compile();
    progress.advance();
  });
}

const Candidate& fastest(const std::vector<Candidate>& candidates) {
  return *std::min_element(
      candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
        return std::pair(!a.works(), a.trial.seconds) < std::pair(!b.works(), b.trial.seconds);
      });
}

void time_all(std::vector<Candidate>& candidates) {
  Progress progress("timing", candidates.size());
  for (Candidate& candidate : candidates) {
    candidate.time();
    progress.advance();
  }
  // A GPU slows as it warms, so the close ones go again in the other order.
  const double close = 1.2 * fastest(candidates).trial.seconds;
  for (Candidate& candidate : llvm::reverse(candidates))
    if (candidate.trial.seconds <= close) candidate.time();
}

} // namespace

std::vector<Call> tile_candidates(const Call& call, int count) {
  std::vector<Call> calls(std::max(count, 0), call);
  for (int place = 1; place < count; ++place)
    for (runtime::Step& step : detail::Chain::edit(detail::Access::chain(calls[place]))) {
      KernelOptions options = detail::Access::state(step.kernel).options;
      options.keeps_tile = place == 1;
      options.runner_up = place - 1;
      step.kernel = step.kernel.with(options, call.grid().at);
      step.options_in_key = options;
    }
  return calls;
}

Tuning tune(Device device, const std::vector<Call>& calls, const std::string& file, Location at) {
  if (calls.empty()) fail(at, "there are no candidates to tune");
  std::vector<Candidate> candidates;
  candidates.reserve(calls.size());
  for (const Call& call : calls) candidates.emplace_back(call, device, at);

  const runtime::Problem problem = runtime::describe_problem(device, calls);
  if (const std::optional<size_t> saved =
          file.empty() ? std::nullopt : runtime::find_choice(file, problem, at)) {
    // The kernel may have been edited since, so that this one no longer compiles.
    candidates[*saved].compile();
    if (candidates[*saved].works()) return {calls[*saved], *saved, {}};
  }

  compile_all(candidates);
  time_all(candidates);
  const Candidate& best = fastest(candidates);
  if (!best.works())
    fail(at, "none of the {} candidates runs; the first fails with: {}", calls.size(),
         best.trial.failure);

  const size_t index = &best - candidates.data();
  try {
    if (!file.empty()) runtime::save_choice(file, problem, index, best.trial.seconds, at);
  } catch (const Error& error) {
    fmt::print(stderr, "tilejit: the choice is not saved: {}\n", error.what());
  }
  Tuning tuning{calls[index], index, {}};
  for (const Candidate& candidate : candidates) tuning.trials.push_back(candidate.trial);
  return tuning;
}

} // namespace tilejit
