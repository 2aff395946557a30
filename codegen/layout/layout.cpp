#include "layout/layout.h"

#include <fmt/ranges.h>

namespace tilejit::codegen {

Layout Layout::through(const LinearMap& map) const {
  Layout layout{registers.then(map), threads.then(map)};
  llvm::erase_if(layout.registers.images, [](uint32_t image) { return image == 0; });
  return layout;
}

Layout Layout::with_first(ArrayRef<uint32_t> index_bits) const {
  Layout layout{{{index_bits.begin(), index_bits.end()}}, threads};
  for (const uint32_t image : registers.images)
    if (!llvm::is_contained(index_bits, image)) layout.registers.images.push_back(image);
  return layout;
}

int Layout::leading_in_registers(ArrayRef<uint32_t> index_bits) const {
  const uint32_t held = registers.reach();
  return count_of(index_bits.take_while([&](uint32_t index_bit) { return held & index_bit; }));
}

std::string Layout::text() const {
  return fmt::format("registers=[{}] threads=[{}]", fmt::join(registers.images, ", "),
                     fmt::join(threads.images, ", "));
}

int live_registers(const Layout& layout, const Type& type) {
  if (!type.has_dead()) return layout.size();
  return static_cast<int>(llvm::count_if(llvm::seq(0, layout.size()),
                                         [&](int r) { return type.is_live(layout.registers(r)); }));
}

std::optional<LinearMap> register_map(const Layout& from, const Layout& to) {
  if (from.threads != to.threads) return std::nullopt;
  LinearMap map;
  for (const uint32_t image : to.registers.images) {
    const std::optional<uint32_t> source = from.registers.solve(image);
    if (!source) return std::nullopt;
    map.images.push_back(*source);
  }
  return map;
}

bool swaps_lanes_with_registers(const Layout& from, const Layout& to) {
  constexpr int most_registers = 128;
  if (from.threads == to.threads || from.size() != to.size() || from.size() > most_registers)
    return false;
  for (int i = 0; i < from.threads.bits(); ++i) {
    const uint32_t given = from.threads.images[i], taken = to.threads.images[i];
    if (given != taken && (i >= lane_bits || !llvm::is_contained(to.registers.images, given) ||
                           !llvm::is_contained(from.registers.images, taken)))
      return false;
  }
  return true;
}

Layout blocked_layout(ArrayRef<uint32_t> order, int vector_bits, int thread_bits, uint32_t crossed,
                      int following_bits) {
  Layout layout;
  const auto take = [](LinearMap& into, ArrayRef<uint32_t>& from, int count) {
    const ArrayRef<uint32_t> taken = from.take_front(std::max(count, 0));
    into.images.append(taken.begin(), taken.end());
    from = from.drop_front(taken.size());
  };
  take(layout.registers, order, vector_bits);
  take(layout.threads, order, following_bits);

  SmallVector<uint32_t> storage(order.begin(), order.end());
  auto* boundary = std::stable_partition(storage.begin(), storage.end(),
                                         [&](uint32_t index_bit) { return crossed & index_bit; });
  ArrayRef<uint32_t> combined(storage.begin(), boundary), independent(boundary, storage.end());
  take(layout.threads, combined, thread_bits - layout.threads.bits() - count_of(independent));
  take(layout.threads, independent, thread_bits - layout.threads.bits());
  layout.threads.images.resize(thread_bits);
  for (const uint32_t index_bit : order)
    if (!(layout.threads.reach() & index_bit)) layout.registers.images.push_back(index_bit);
  return layout;
}

} // namespace tilejit::codegen
