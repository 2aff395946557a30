#include "cpu/tiles.h"

#include <fmt/ranges.h>

namespace tilejit::runtime {
namespace {

/// The elements whose index has `bit` set, or clear, taken from the places that `source` gives.
Tuple half(const Tuple& xs, size_t bit, bool set, function_ref<size_t(size_t)> source = {}) {
  Tuple halves(xs.size());
  for (auto [picked, x] : llvm::zip(halves, xs))
    for (size_t i = 0; i < x.size(); ++i)
      if (bool(i & bit) == set) picked.push_back(x[source ? source(i) : i]);
  return halves;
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
  const size_t m = mma.result()->type.shape.end()[-2], n = mma.result()->type.shape.back(),
               k = mma.operands[0]->type.shape.back();
  for (size_t row = 0; row < sums.size() / n; ++row)
    for (size_t p = 0; p < k; ++p) {
      const Number factor = x[row * k + p], *from = &y[(row / m * k + p) * n];
      Number* to = &sums[row * n];
      for (size_t column = 0; column < n; ++column) to[column] += factor * from[column];
    }
  Elements result;
  for (const Number sum : sums) result.push_back(encode(sum, mma.result()->type.dtype));
  return result;
}

} // namespace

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
  for (size_t bit = xs[0].size() / 2; bit; bit /= 2)
    if (op.get<ir::IndexBits>().mask & bit) xs = combine(half(xs, bit, false), half(xs, bit, true));
  return xs;
}

Tuple scan(const ir::Op& op, Tuple xs, Combine combine) {
  // The later half of each run takes in the last element of the earlier half.
  const auto [axis, reverse] = op.get<ir::ScanAxis>();
  const size_t mask = op.result()->type.axis_mask(axis);
  for (size_t bit = 1; bit <= mask; bit *= 2) {
    if (!(mask & bit)) continue;
    const size_t lower = mask & (bit - 1);
    const auto last_of_earlier = [&, reverse = reverse](size_t i) {
      return reverse ? (i | bit) & ~lower : (i & ~bit) | lower;
    };
    const Tuple combined =
        combine(half(xs, bit, !reverse, last_of_earlier), half(xs, bit, !reverse));
    for (auto [x, later] : llvm::zip(xs, combined))
      for (size_t i = 0, next = 0; i < x.size(); ++i)
        if (bool(i & bit) != reverse) x[i] = later[next++];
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
    ir::Dims index;
    for (int axis = 0; axis < type.rank(); ++axis)
      index.push_back((i & type.axis_mask(axis)) >> type.first_bit(axis));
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
