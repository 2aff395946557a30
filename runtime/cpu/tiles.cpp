#include "cpu/tiles.h"

#include <fmt/ranges.h>

namespace tilejit::runtime {
namespace {

/// Combines the elements at each pair of indices, into one of the two.
void combine_pairs(Tuple& xs, ArrayRef<std::pair<size_t, size_t>> pairs, bool into_first,
                   Combine combine) {
  if (pairs.empty()) return;
  Tuple first(xs.size()), second(xs.size());
  for (size_t x = 0; x < xs.size(); ++x)
    for (const auto& [i, j] : pairs) {
      first[x].push_back(xs[x][i]);
      second[x].push_back(xs[x][j]);
    }
  const Tuple combined = combine(first, second);
  for (size_t x = 0; x < xs.size(); ++x)
    for (size_t p = 0; p < pairs.size(); ++p)
      xs[x][into_first ? pairs[p].first : pairs[p].second] = combined[x][p];
}

template <class Number, class Decode, class Encode>
Elements multiply_as(const ir::Op& mma, const Elements& a, const Elements& b,
                     const Elements& accumulator, Decode decode, Encode encode) {
  const auto decoded = [&](const Elements& tile, int operand) {
    std::vector<Number> numbers;
    for (const ir::Bits bits : tile)
      numbers.push_back(decode(bits, mma.operands[operand]->type.dtype));
    return numbers;
  };
  const std::vector<Number> x = decoded(a, 0), y = decoded(b, 1);
  std::vector<Number> sums = decoded(accumulator, 2);
  const int64_t depth = mma.operands[0]->type.shape.back();
  const size_t m = padded(mma.result()->type.shape.end()[-2]),
               n = padded(mma.result()->type.shape.back()), k = padded(depth);
  for (size_t row = 0; row < sums.size() / n; ++row)
    for (int64_t p = 0; p < depth; ++p) {
      const Number factor = x[row * k + p], *from = &y[(row / m * k + p) * n];
      Number* to = &sums[row * n];
      for (size_t column = 0; column < n; ++column) to[column] += factor * from[column];
    }
  Elements result;
  for (const Number sum : sums) result.push_back(encode(sum, mma.result()->type.dtype));
  return result;
}

} // namespace

std::vector<bool> live_elements(const ir::Type& type) {
  std::vector<bool> live(type.size(), true);
  for (size_t i = 0, count = type.has_dead() ? live.size() : 0; i < count; ++i)
    live[i] = type.is_live(i);
  return live;
}

std::vector<int64_t> weighted_sums(ArrayRef<int64_t> weights) {
  std::vector<int64_t> sums(size_t{1} << weights.size());
  for (size_t i = 1; i < sums.size(); ++i)
    sums[i] = sums[i & (i - 1)] + weights[std::countr_zero(i)];
  return sums;
}

Elements rearrange(const ir::Op& op, const Elements& x) {
  ir::Dims weights;
  for (const int source : ir::source_bits(op))
    weights.push_back(source < 0 ? 0 : int64_t{1} << source);
  Elements result;
  for (const int64_t source : weighted_sums(weights)) result.push_back(x[source]);
  return result;
}

Elements multiply(const ir::Op& mma, const Elements& a, const Elements& b,
                  const Elements& accumulator) {
  if (ir::is_float(mma.result()->type.dtype))
    return multiply_as<double>(mma, a, b, accumulator, ir::to_double, ir::from_double);
  return multiply_as<ir::Bits>(mma, a, b, accumulator, ir::wrap, ir::wrap);
}

Tuple reduce(const ir::Op& op, Tuple xs, Combine combine) {
  const std::vector<bool> live = live_elements(op.operands[0]->type);
  const size_t mask = op.get<ir::IndexBits>().mask;
  for (size_t bit = live.size() / 2; bit; bit /= 2) {
    std::vector<std::pair<size_t, size_t>> pairs;
    for (size_t i = 0; mask & bit && i < live.size(); ++i)
      if ((i & mask & ~(bit - 1)) == bit && live[i]) pairs.emplace_back(i ^ bit, i);
    combine_pairs(xs, pairs, true, combine);
  }
  Tuple results(xs.size());
  for (auto [result, x] : llvm::zip(results, xs))
    for (size_t i = 0; i < x.size(); ++i)
      if (!(i & mask)) result.push_back(x[i]);
  return results;
}

Tuple scan(const ir::Op& op, Tuple xs, Combine combine) {
  // The later half of each run takes in the last element of the earlier half.
  const std::vector<bool> live = live_elements(op.result()->type);
  const auto [axis, reverse] = op.get<ir::ScanAxis>();
  const size_t mask = op.result()->type.axis_mask(axis);
  for (size_t bit = 1; bit <= mask; bit *= 2) {
    const size_t lower = mask & (bit - 1);
    std::vector<std::pair<size_t, size_t>> pairs;
    for (size_t i = 0; mask & bit && i < live.size(); ++i) {
      const size_t earlier = reverse ? (i | bit) & ~lower : (i & ~bit) | lower;
      if (bool(i & bit) != reverse && live[i] && live[earlier]) pairs.emplace_back(earlier, i);
    }
    combine_pairs(xs, pairs, false, combine);
  }
  return xs;
}

std::string printed(const ir::Op& op, const Tuple& values) {
  ir::Type type;
  for (const ir::Value* operand : op.operands)
    if (operand->type.is_distributed()) type = operand->type;
  const std::vector<std::string>& pieces = op.get<ir::Text>().pieces;
  std::string text;
  for (int64_t i = 0; i < type.size(); ++i) {
    if (!type.is_live(i)) continue;
    ir::Dims index;
    for (int axis = 0; axis < type.rank(); ++axis) index.push_back(type.coordinate(i, axis));
    if (!index.empty()) text += shape_text(index) + " ";
    for (auto [piece, operand, value] : llvm::zip(pieces, op.operands, values)) {
      const DType dtype = operand->type.dtype;
      const ir::Bits bits = element(value, i);
      text += piece + (ir::is_float(dtype) ? fmt::format("{:g}", ir::to_double(bits, dtype))
                                           : ir::number_text(bits, dtype == bool_ ? u8 : dtype));
    }
    text += pieces.back() + "\n";
  }
  return text;
}

} // namespace tilejit::runtime
