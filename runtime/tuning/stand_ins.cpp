#include "tuning/stand_ins.h"

#include "backend.h"
#include "chain.h"

namespace tilejit::runtime {

Call on_stand_ins(Call call, ArrayRef<const Tensor*> written, Device device, Location at) {
  std::vector<Tensor*> tensors;
  for (Step& step : detail::Chain::edit(detail::Access::chain(call)))
    for (auto& held : step.arguments)
      if (auto* tensor = std::get_if<Tensor>(&held);
          tensor && tensor->size() > 0 && !detail::Access::is_temporary(*tensor))
        tensors.push_back(tensor);
  llvm::sort(tensors, [](const Tensor* a, const Tensor* b) {
    return addresses_of(*a).first < addresses_of(*b).first;
  });

  detail::Backend& backend = detail::Access::backend(device);
  for (ArrayRef<Tensor*> left = tensors; !left.empty();) {
    // A run of tensors that overlap each other moves as one.
    Addresses run = addresses_of(*left[0]);
    size_t count = 0;
    for (; count < left.size() && addresses_of(*left[count]).first < run.end; ++count)
      run.end = std::max(run.end, addresses_of(*left[count]).end);
    const ArrayRef<Tensor*> together = left.take_front(count);
    left = left.drop_front(count);
    if (llvm::none_of(written, [&](const Tensor* x) { return addresses_of(*x).overlaps(run); }))
      continue;

    const size_t offset = run.first % 256, bytes = run.end - run.first;
    const std::shared_ptr<void> memory = backend.allocate(offset + bytes, at);
    std::byte* const copy = static_cast<std::byte*>(memory.get()) + offset;
    backend.copy(copy, std::bit_cast<void*>(run.first), bytes);
    for (Tensor* tensor : together)
      detail::Access::move(*tensor, device,
                           copy + (reinterpret_cast<std::uintptr_t>(tensor->data()) - run.first),
                           memory);
  }
  return call;
}

} // namespace tilejit::runtime
