// Random loops of products under masks of indices, against the interpreter. Some tensors hold an
// infinity or a NaN, which must reach just the results that the source says.
#include "fuzz/generators/dice.h"
#include "fuzz/seeds.h"
#include "tilejit/call.h"

#include <cmath>

namespace {

using namespace test;

class MaskedLoop {
public:
  explicit MaskedLoop(uint64_t seed) : dice_(seed) {}

  /// Each of `copies` does the same, so that a large GPU has enough blocks.
  std::pair<tj::Call, Tensor> call(tj::Device on, int64_t copies) const {
    fuzz::Dice dice = dice_;
    const auto filled = [&](int64_t rows, int spoilt_one_in) {
      Numbers values = generate(2 * rows * depth_, [&](int64_t) { return dice.below(9) / 4. - 1; });
      if (dice.one_in(spoilt_one_in))
        values[dice.below(std::ssize(values))] = dice.pick<double>({NAN, INFINITY, -INFINITY});
      return Tensor::from_host(on, values, {2, rows, depth_}, dtype_);
    };
    const Tensor q = filled(queries_, 6), k = filled(keys_, 6), v = filled(keys_, 3),
                 lengths = Tensor::from_host(on, std::vector{dice.below(keys_ + 40) - 20, 70}, {2}),
                 out = Tensor::from_host(on, Numbers(copies * 2 * queries_ * depth_, 101),
                                         {copies, 2, queries_, depth_}, tj::f32);
    const tj::Kernel kernel(
        "masked",
        [*this](View a, View b, View c, View ends, View to, tj::Scalar<int> offset,
                tj::Scalar<float> scale) { trace(a, b, c, ends, to, offset, scale); },
        {.fast_math = fast_math_});
    return {
        {kernel, {tj::cdiv(queries_, rows_), 2, copies}, q, k, v, lengths, out, offset_, scale_},
        out};
  }

  double tolerance() const { return body_ <= Body::statistics ? 2e-2 : 0; }

private:
  enum class Body : std::uint8_t { softmax, guarded_softmax, statistics, linear, branch, count };
  enum class Mask : std::uint8_t { causal, reversed, window, length, prefix, both, count };

  Tile visible(const Tile& row, const Tile& column, const Tile& length) const {
    switch (mask_) {
    case Mask::causal: return column <= row;
    case Mask::reversed: return !(row > column);
    case Mask::window: return row - column >= 0 && column + window_ > row;
    case Mask::length: return tj::astype(column, index_type_) < length;
    case Mask::prefix: return column < length || row >= column;
    default: return column < length && column * 2 < row * 2 + 1;
    }
  }

  void trace(const View& q, const View& k, const View& v, const View& lengths, const View& out,
             const Tile& offset, const Tile& scale) const {
    const Tile i = is_reversed_ ? tj::num_blocks(0) - 1 - tj::bid(0) : tj::bid(0), b = tj::bid(1),
               query = tj::load(q, {b, i, 0}, {rows_, depth_}),
               length = tj::astype(tj::load(lengths, {b}, {}), index_type_),
               row = i * rows_ + offset + tj::expand_dims(tj::arange(rows_), 1),
               tiles = tj::num_tiles(k, 1, columns_),
               stop = ends_early_ ? tj::minimum(tiles, tj::cdiv((i + 1) * rows_, columns_)) : tiles;
    Tile top = tj::full({rows_, 1}, start_, tj::f32), total = tj::zeros({rows_, 1}, tj::f32),
         acc = tj::zeros({rows_, depth_}, tj::f32);
    for (const Tile counter : range_ == 0   ? tj::range(stop)
                              : range_ == 1 ? tj::range(1, stop)
                                            : tj::range(0, stop * columns_, columns_)) {
      const Tile first = range_ == 2 ? counter : counter * columns_,
                 column = first + tj::arange(columns_), mask = visible(row, column, length);
      const auto rows_of = [&](const View& x) {
        return tj::load_at(x, {b, first, 0}, {columns_, depth_});
      };
      const auto values = [&] {
        const Tile all = rows_of(v);
        return masks_values_ ? tj::where(tj::expand_dims(column, 1) < length, all, 0) : all;
      };
      const auto scores = [&] { return tj::mma(query, tj::transpose(rows_of(k))); };
      const auto add = [&](const Tile& weights, const Tile& to) {
        acc = tj::mma(tj::astype(weights, dtype_), values(), to);
      };
      if (body_ == Body::linear) {
        add(tj::where(mask, tj::round(scores()), 0), acc);
      } else if (body_ == Body::branch) {
        tj::if_then(first < length, [&] { add(tj::where(mask, tj::round(scores()), 0), acc); });
      } else {
        const Tile s = scales_last_ ? tj::where(mask, scores(), hidden_) * scale
                                    : tj::where(mask, scores() * scale, hidden_),
                   next = tj::maximum(top, tj::max(s, 1, {.keepdims = true})),
                   base = body_ == Body::softmax ? next : tj::where(next == -INFINITY, 0, next),
                   p = tj::exp(s - base), decay = tj::exp(top - base);
        total = total * decay + tj::sum(p, 1, {.keepdims = true});
        if (body_ != Body::statistics) add(p, acc * decay);
        top = next;
      }
    }
    tj::store(out, {tj::bid(2), b, i, 0},
              body_ == Body::statistics  ? acc + top + tj::log(total)
              : body_ < Body::statistics ? acc / tj::where(total == 0, 1, total)
                                         : acc);
  }

  fuzz::Dice dice_;
  const Body body_ = static_cast<Body>(dice_.below(static_cast<int>(Body::count)));
  const Mask mask_ = static_cast<Mask>(dice_.below(static_cast<int>(Mask::count)));
  const int queries_ = dice_.pick({100, 400, 448}), keys_ = dice_.pick({1, 250, 288, 300}),
            rows_ = dice_.pick({16, 32, 48, 64, 128}), columns_ = dice_.pick({16, 32, 48, 64}),
            depth_ = dice_.pick({16, 32}), window_ = dice_.pick({1, 40, 100}),
            offset_ = dice_.pick({0, 0, 0, 37, -150, INT32_MAX - 200, INT32_MIN + 100}),
            range_ = dice_.below(3);
  const bool fast_math_ = dice_.one_in(2), scales_last_ = dice_.one_in(3),
             masks_values_ = dice_.one_in(5), is_reversed_ = dice_.one_in(5),
             ends_early_ = dice_.one_in(2);
  const double scale_ = dice_.pick({0.25, 0.25, 0.25, -0.25, 0.}),
               hidden_ = dice_.one_in(8) ? -64 : -INFINITY,
               start_ = dice_.one_in(4) ? -64 : -INFINITY;
  const tj::DType dtype_ = dice_.pick({tj::f16, tj::bf16}),
                  index_type_ = dice_.pick({tj::i32, tj::i32, tj::i64});
};

Numbers run_masked(const MaskedLoop& loop, tj::Device on, int64_t copies) {
  const auto [call, out] = loop.call(on, copies);
  call.launch(on.stream());
  return numbers(out.select(0, copies - 1));
}

TEST_CASE("masked loops agree with the interpreter") {
  for (const uint64_t seed : fuzz::seeds(12)) {
    INFO("seed ", seed);
    const MaskedLoop loop(seed);
    CHECK(mismatch(run_masked(loop, device(), device().is_gpu() ? 32 : 1),
                   run_masked(loop, tj::Device::cpu(), 1), loop.tolerance()) == "");
  }
}

} // namespace
