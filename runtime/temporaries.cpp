#include "temporaries.h"

#include "arguments.h"

#include <mutex>

namespace tilejit::runtime {

using detail::Access;

struct Temporaries::Spares {
  std::mutex mutex;
  std::list<Slot> slots;

  /// Never destroyed, so that a static's destructor may launch.
  static Spares& get() {
    static auto* const spares = new Spares;
    return *spares;
  }
};

Temporaries::Temporaries(const Call& call) {
  for (const detail::Step& step : Access::steps(call))
    for (const detail::Step::Held& held : step.arguments)
      if (const auto* temporary = std::get_if<Temporary>(&held); temporary && !find(*temporary))
        add(Access::form(*temporary), step.grid.at);
}

Temporaries::~Temporaries() {
  if (slots_.empty()) return;
  Spares& spares = Spares::get();
  const std::lock_guard lock(spares.mutex);
  spares.slots.splice(spares.slots.begin(), slots_);
}

void Temporaries::add(const Tensor& form, Location at) {
  Spares& spares = Spares::get();
  if (const std::lock_guard lock(spares.mutex); spares.slots.empty())
    slots_.push_back({form});
  else
    slots_.splice(slots_.end(), spares.slots, spares.slots.begin());
  Slot& slot = slots_.back();
  slot.tensor = form;
  slot.form = &form;
  slot.offset = bytes_;
  constexpr int alignment = 256; // as of any allocation
  bytes_ += round_up(span_of(form).second * size_of(form.dtype()), alignment);
  if (bytes_ > size_t{1} << 62) fail(at, "the temporaries of this call reach beyond any memory");
}

void Temporaries::place(Device device, void* memory) {
  for (Slot& slot : slots_)
    Access::move(slot.tensor, device, static_cast<std::byte*>(memory) + slot.offset, nullptr);
}

const Tensor* Temporaries::find(const Temporary& temporary) const {
  const auto found = llvm::find_if(
      slots_, [&](const Slot& slot) { return slot.form == &Access::form(temporary); });
  return found == slots_.end() ? nullptr : &found->tensor;
}

} // namespace tilejit::runtime
