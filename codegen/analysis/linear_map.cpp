#include "analysis/linear_map.h"

namespace tilejit::codegen {

LinearMap LinearMap::identity(int bits) { return dropping(bits, 0); }

LinearMap LinearMap::moving(ArrayRef<int> targets) {
  LinearMap map;
  for (const int target : targets) map.images.push_back(target < 0 ? 0 : bit(target));
  return map;
}

LinearMap LinearMap::dropping(int bits, uint32_t mask) {
  LinearMap map;
  for (int input = 0, output = 0; input < bits; ++input)
    map.images.push_back(mask & bit(input) ? 0 : bit(output++));
  return map;
}

uint32_t LinearMap::operator()(uint32_t input) const {
  uint32_t output = 0;
  for (int i = 0; i < bits(); ++i)
    if (input & bit(i)) output ^= images[i];
  return output;
}

LinearMap LinearMap::then(const LinearMap& next) const {
  LinearMap map = *this;
  for (uint32_t& image : map.images) image = next(image);
  return map;
}

std::optional<uint32_t> LinearMap::solve(uint32_t output) const {
  struct Row {
    uint32_t output = 0, input = 0;
  };
  std::array<Row, 32> by_top_bit;
  const auto reduce = [&](Row row) {
    while (row.output) {
      const Row& pivot = by_top_bit[log2_of(row.output)];
      if (!pivot.output) break;
      row = {row.output ^ pivot.output, row.input ^ pivot.input};
    }
    return row;
  };
  for (int i = 0; i < bits(); ++i)
    if (const Row row = reduce({images[i], bit(i)}); row.output)
      by_top_bit[log2_of(row.output)] = row;
  const Row rest = reduce({output, 0});
  return rest.output ? std::nullopt : std::optional(rest.input);
}

std::optional<LinearMap> LinearMap::inverse() const {
  LinearMap map;
  for (int i = 0; i < bits(); ++i) {
    const std::optional<uint32_t> input = solve(bit(i));
    if (!input) return std::nullopt;
    map.images.push_back(*input);
  }
  return map;
}

uint32_t LinearMap::reach() const {
  uint32_t all = 0;
  for (const uint32_t image : images) all |= image;
  return all;
}

uint32_t LinearMap::inputs_reaching(uint32_t outputs) const {
  uint32_t inputs = 0;
  for (int i = 0; i < bits(); ++i)
    if (images[i] & outputs) inputs |= bit(i);
  return inputs;
}

Dims LinearMap::weighted(ArrayRef<int64_t> weights) const {
  Dims of_inputs;
  for (const uint32_t image : images) of_inputs.push_back(image ? weights[log2_of(image)] : 0);
  return of_inputs;
}

LinearMap LinearMap::masked(uint32_t outputs) const {
  LinearMap map = *this;
  for (uint32_t& image : map.images) image &= outputs;
  return map;
}

LinearMap LinearMap::without_first(int count) const {
  LinearMap map = *this;
  std::fill_n(map.images.begin(), count, 0);
  return map;
}

LinearMap LinearMap::slice(int first, int count) const {
  return {{images.begin() + first, images.begin() + first + count}};
}

} // namespace tilejit::codegen
