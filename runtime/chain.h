// What stands behind a Call: steps, or two chains in turn. Joining copies nothing, so a chain
// builds in linear time whichever end it grows at.
#pragma once

#include "temporaries.h"

#include <atomic>

namespace tilejit::detail {

class Chain {
public:
  using Steps = SmallVector<runtime::Step, 1>;

  explicit Chain(Steps steps) : steps_(std::move(steps)), size_(steps_.size()) {}
  Chain(std::shared_ptr<Chain> first, std::shared_ptr<Chain> second)
      : size_(first->size_ + second->size_), halves_{std::move(first), std::move(second)} {}
  ~Chain();

  size_t size() const { return size_; }
  ArrayRef<const runtime::Step*> steps() { return flat().steps; }
  runtime::Temporaries& temporaries() { return flat().temporaries; }

  /// The steps of `chain`, to change. It is first replaced by a copy if anything else has them.
  /// Temporaries must stay as they are.
  static Steps& edit(std::shared_ptr<Chain>& chain);

  /// `memory` is for the temporaries.
  void launch(const Stream& stream, void* memory);
  /// The same, but `launch_step` launches. It is told whether a temporary has just been filled.
  void run(const Stream& stream, void* memory,
           function_ref<void(const runtime::Step&, std::span<const Argument>, bool)> launch_step);
  /// Copies, whose temporaries are at made-up addresses on `device` with the facts of real ones:
  /// enough to compile, and not to launch.
  std::vector<runtime::Step> placed_steps(Device device);

private:
  struct Flat {
    explicit Flat(const Chain& chain) : steps(chain.in_order()), temporaries(steps) {}
    SmallVector<const runtime::Step*, 4> steps;
    runtime::Temporaries temporaries;
  };
  Flat& flat();
  SmallVector<const runtime::Step*, 4> in_order() const;

  Steps steps_;
  size_t size_;
  std::array<std::shared_ptr<Chain>, 2> halves_;
  std::mutex flattening_;
  std::atomic<bool> is_flat_ = false;
  std::optional<Flat> flat_;
};

} // namespace tilejit::detail
