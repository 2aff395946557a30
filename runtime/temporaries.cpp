#include "temporaries.h"

#include "arguments.h"

#include <atomic>
#include <map>
#include <queue>

namespace tilejit {
namespace {

using detail::Access;
using runtime::Temporaries;

constexpr int alignment = 256; // as of any allocation

/// What a temporary and its views have for an owner.
struct Origin {
  std::uintptr_t address;
  size_t bytes;
  bool starts_as_zeros = false;
};

Origin& origin_of(const Tensor& temporary) {
  return *static_cast<Origin*>(Access::owner(temporary));
}

/// Each gets made-up addresses of its own, so that checks for overlap hold for temporaries too.
Tensor new_temporary(Device device, const Shape& shape, const Shape& strides, DType dtype,
                     Location at) {
  if (llvm::any_of(strides, [](int64_t stride) { return stride < 0; }))
    fail(at, "the strides of a temporary cannot be negative, as in {}", shape_text(strides));
  Tensor form = Tensor::wrap(Device::cpu(), std::bit_cast<void*>(Temporaries::nowhere), shape,
                             strides, dtype, at);
  static std::atomic<size_t> taken = 0;
  const size_t bytes = round_up(runtime::span_of(form).second * size_of(dtype), alignment);
  const std::uintptr_t address = Temporaries::nowhere + taken.fetch_add(bytes) % (size_t{1} << 61);
  Access::move(form, device, std::bit_cast<void*>(address),
               std::make_shared<Origin>(Origin{address, bytes}));
  Access::make_temporary(form);
  return form;
}

/// First fit, in a block that grows as it must.
class Holes {
public:
  size_t take(size_t bytes) {
    const auto hole =
        llvm::find_if(ends_, [&](auto range) { return range.second - range.first >= bytes; });
    const auto [start, end] = *hole;
    ends_.erase(hole);
    if (start + bytes < end) ends_[start + bytes] = end;
    return start;
  }

  void give_back(size_t start, size_t end) {
    if (const auto after = ends_.extract(end)) end = after.mapped();
    const auto next = ends_.lower_bound(start);
    const bool joins = next != ends_.begin() && std::prev(next)->second == start;
    ends_[joins ? std::prev(next)->first : start] = end;
  }

private:
  std::map<size_t, size_t> ends_ = {{0, SIZE_MAX}};
};

} // namespace

Temporary::Temporary(const Shape& shape, const Shape& strides, DType dtype, Location at)
    : Tensor(new_temporary(Device::cpu(), shape, strides, dtype, at)) {}

Temporary::Temporary(Device device, const Shape& shape, DType dtype, Location at)
    : Tensor(new_temporary(device, shape, runtime::row_major_strides(shape, at), dtype, at)) {}

Temporary Temporary::zeros(Device device, const Shape& shape, DType dtype, Location at) {
  Temporary temporary(device, shape, dtype, at);
  origin_of(temporary).starts_as_zeros = true;
  return temporary;
}

namespace runtime {

Temporaries::Temporaries(ArrayRef<const Step*> steps) {
  DenseMap<const Origin*, size_t> numbers;
  for (size_t i = 0; i < steps.size(); ++i)
    for (const auto& held : steps[i]->arguments) {
      const auto* view = std::get_if<Tensor>(&held);
      if (!view || !Access::is_temporary(*view)) continue;
      const Origin& origin = origin_of(*view);
      const auto [entry, is_new] = numbers.try_emplace(&origin, lives_.size());
      if (is_new) lives_.push_back({i, i, origin.bytes, origin.starts_as_zeros});
      lives_[entry->second].last = i;
      uses_.push_back(
          {view, entry->second, reinterpret_cast<std::uintptr_t>(view->data()) - origin.address});
    }
  if (!lives_.empty()) assign_offsets(steps[0]->grid.at);
}

void Temporaries::assign_offsets(Location at) {
  Holes holes;
  const auto dies_later = [](const Life* a, const Life* b) { return a->last > b->last; };
  std::priority_queue<const Life*, std::vector<const Life*>, decltype(dies_later)> alive(
      dies_later);
  for (Life& life : lives_) {
    if (life.bytes == 0) continue;
    for (; !alive.empty() && alive.top()->last < life.first; alive.pop())
      holes.give_back(alive.top()->offset, alive.top()->offset + alive.top()->bytes);
    life.offset = holes.take(life.bytes);
    alive.push(&life);
    bytes_ = std::max(bytes_, life.offset + life.bytes);
    if (bytes_ > nowhere) fail(at, "the temporaries of this call reach beyond any memory");
  }
}

Temporaries::Placed::Placed(Temporaries& temporaries, Device device, void* memory)
    : temporaries_(temporaries) {
  if (temporaries.uses_.empty()) return;
  if (const std::lock_guard lock(temporaries.mutex_); !temporaries.spares_.empty()) {
    tensors_ = std::move(temporaries.spares_.back());
    temporaries.spares_.pop_back();
  }
  if (tensors_.empty())
    for (const Use& use : temporaries.uses_) tensors_.push_back(*use.view);
  for (auto [tensor, use] : llvm::zip(tensors_, temporaries.uses_))
    Access::move(tensor, device,
                 static_cast<std::byte*>(memory) + temporaries.lives_[use.life].offset + use.offset,
                 nullptr);
}

Temporaries::Placed::~Placed() {
  if (tensors_.empty()) return;
  const std::lock_guard lock(temporaries_.mutex_);
  temporaries_.spares_.push_back(std::move(tensors_));
}

} // namespace runtime
} // namespace tilejit
