#include "chain.h"

#include "backend.h"

namespace tilejit::detail {

using runtime::Step;
using runtime::Temporaries;

/// A long chain is too deep to destroy by recursion.
Chain::~Chain() {
  SmallVector<std::shared_ptr<Chain>, 4> left;
  const auto take_halves = [&](Chain& chain) {
    for (std::shared_ptr<Chain>& half : chain.halves_)
      if (half) left.push_back(std::move(half));
  };
  for (take_halves(*this); !left.empty();)
    if (const std::shared_ptr<Chain> next = left.pop_back_val(); next.use_count() == 1)
      take_halves(*next);
}

SmallVector<const Step*, 4> Chain::in_order() const {
  SmallVector<const Step*, 4> steps;
  for (SmallVector<const Chain*> left = {this}; !left.empty();) {
    const Chain& next = *left.pop_back_val();
    for (const Step& step : next.steps_) steps.push_back(&step);
    if (next.halves_[0]) left.append({next.halves_[1].get(), next.halves_[0].get()});
  }
  return steps;
}

Chain::Flat& Chain::flat() {
  if (!is_flat_.load(std::memory_order_acquire)) {
    const std::lock_guard lock(flattening_);
    if (!flat_) flat_.emplace(*this);
    is_flat_ = true;
  }
  return *flat_;
}

Chain::Steps& Chain::edit(std::shared_ptr<Chain>& chain) {
  if (chain.use_count() > 1 || chain->halves_[0]) {
    Steps copies;
    for (const Step* step : chain->in_order()) copies.push_back(*step);
    chain = std::make_shared<Chain>(std::move(copies));
  }
  return chain->steps_;
}

void Chain::launch(const Stream& stream, void* memory) {
  run(stream, memory, [&](const Step& step, std::span<const Argument> arguments, bool) {
    step.kernel.launch_list(stream, step.grid, arguments);
  });
}

void Chain::run(const Stream& stream, void* memory,
                function_ref<void(const Step&, std::span<const Argument>, bool)> launch_step) {
  Backend& backend = Access::backend(stream.device());
  const Temporaries::Placed placed(temporaries(), stream.device(), memory);
  const Tensor* next = placed.tensors().data();
  ArrayRef<Temporaries::Life> unborn = temporaries().lives();
  for (const auto& numbered : llvm::enumerate(steps())) {
    bool has_filled = false;
    for (; !unborn.empty() && unborn[0].first == numbered.index(); unborn = unborn.drop_front())
      // On the interpreter, what another temporary left there must not pass for a result.
      if (unborn[0].bytes && (unborn[0].starts_as_zeros || !backend.is_gpu())) {
        backend.fill_on(stream.handle(), static_cast<std::byte*>(memory) + unborn[0].offset,
                        unborn[0].starts_as_zeros ? 0 : poison_byte, unborn[0].bytes);
        has_filled = true;
      }
    const Step& step = *numbered.value();
    runtime::Arguments arguments = step.list();
    for (Argument& argument : arguments)
      if (const Tensor* tensor = Access::tensor(argument); tensor && Access::is_temporary(*tensor))
        argument = *next++;
    launch_step(step, arguments, has_filled);
  }
}

std::vector<Step> Chain::placed_steps(Device device) {
  const Temporaries::Placed placed(temporaries(), device,
                                   std::bit_cast<void*>(Temporaries::nowhere));
  const Tensor* next = placed.tensors().data();
  std::vector<Step> copies;
  for (const Step* step : steps()) {
    Step& copy = copies.emplace_back(*step);
    copy.names.resize(copy.arguments.size());
    for (int i = 0; i < count_of(copy.arguments); ++i) {
      if (!copy.tensor(i) || !Access::is_temporary(*copy.tensor(i))) continue;
      *copy.tensor(i) = *next++;
      if (copy.names[i].empty()) copy.names[i] = "a temporary";
    }
  }
  return copies;
}

} // namespace tilejit::detail
