#include "schedule/palette.h"

#include <cmath>

namespace tilejit::codegen {

/// Greedily: each turn takes the shade that gains most.
ArrayRef<Shade> Palette::fixed(function_ref<std::vector<Times>()> sample) {
  if (!fixed_.empty()) return fixed_;
  const std::vector<Times> samples = sample();
  // Each sample's loss so far, as a logarithm. One that nothing serves counts as very slow.
  std::vector<double> losses(samples.size(), 3);
  const auto loss_with = [](const Shade& shade, const Times& times) {
    const auto found = llvm::find_if(times, [&](const auto& time) { return time.first == shade; });
    return found == times.end() ? INFINITY : std::log(found->second / times[0].second);
  };
  constexpr size_t close_ones = 8;
  std::vector<Shade> offered;
  for (const Times& times : samples)
    for (const auto& time : ArrayRef<Times::value_type>(times).take_front(close_ones))
      if (!llvm::is_contained(offered, time.first)) offered.push_back(time.first);

  while (count_of(fixed_) < most_fixed) {
    const Shade* best = nullptr;
    double most_gain = 0;
    for (const Shade& shade : offered) {
      double gain = 0;
      for (auto [loss, times] : llvm::zip(losses, samples))
        gain += std::max(loss - loss_with(shade, times), 0.0);
      if (gain > most_gain) best = &shade, most_gain = gain;
    }
    if (!best) break;
    for (auto [loss, times] : llvm::zip(losses, samples))
      loss = std::min(loss, loss_with(*best, times));
    fixed_.push_back(*best);
  }
  return fixed_;
}

bool Palette::admits(const Shade& shade) {
  if (!llvm::is_contained(extra_, shade) && count_of(extra_) < most_extra) extra_.push_back(shade);
  return llvm::is_contained(extra_, shade);
}

} // namespace tilejit::codegen
