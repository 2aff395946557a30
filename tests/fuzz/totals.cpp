// Random loops that reduce each trip's tile into running totals, against the interpreter.
#include "fuzz/generators/dice.h"
#include "fuzz/seeds.h"
#include "tilejit/call.h"

namespace {

using namespace test;

Numbers run_totals(uint64_t seed, tj::Device on) {
  fuzz::Dice dice(seed);
  const int rows = dice.pick({1, 3, 16, 20, 64}), columns = dice.pick({1, 17, 32, 100, 512}),
            blocks = rows * columns > 600 ? dice.pick({1, 3}) : dice.pick({1, 3, 600}),
            trips = dice.pick({0, 1, 5, blocks > 3 || rows * columns > 2048 ? 2 : 300}),
            outer = dice.pick({0, 0, 2}), combiner = dice.below(3);
  const std::vector<int> axes = dice.pick<std::vector<int>>({{0}, {1}, {0, 1}});
  const bool is_ragged = dice.one_in(4), keepdims = dice.one_in(2), counts = dice.one_in(2);
  const tj::DType dtype = dice.pick({tj::i32, tj::f32});

  const tj::Kernel kernel("totals", [=](View x, View out, tj::Scalar<int> count) {
    const auto reduced = [&](const Tile& tile) {
      const tj::ReduceOptions options = {.keepdims = keepdims};
      return combiner == 0   ? tj::sum(tile, axes, options)
             : combiner == 1 ? tj::max(tile, axes, options)
                             : tj::min(tile, axes, options);
    };
    Tile total = reduced(tj::full({rows, columns}, 2, dtype)), positives = 0;
    const auto loop = [&] {
      for (const Tile k : tj::range(is_ragged ? count - tj::bid(0) % 3 : Tile(count))) {
        const Tile piece = tj::load(x, {tj::bid(0), k}, {rows, columns}, {.padding = 1}) - 3,
                   part = reduced(piece);
        total = combiner == 0   ? part + total
                : combiner == 1 ? tj::maximum(total, part)
                                : tj::minimum(total, part);
        if (counts) positives += tj::sum(tj::astype(piece > 0, tj::i32));
      }
    };
    if (!outer) loop();
    for ([[maybe_unused]] const Tile again : tj::range(outer)) loop();
    tj::store(out, {tj::bid(0), 0}, tj::reshape(total + positives, {-1}));
  });
  const tj::Shape shape = {rows * blocks, std::max(columns * trips - 5, 1)};
  const Numbers values = generate(shape[0] * shape[1], [&](int64_t) { return dice.below(19) - 6; });
  const Tensor out =
      Tensor::from_host(on, Numbers(blocks * 512, poison(dtype)), {blocks, 512}, dtype);
  kernel.launch(on.stream(), {blocks}, Tensor::from_host(on, values, shape, dtype), out, trips);
  return numbers(out);
}

TEST_CASE("loops of totals agree with the interpreter") {
  std::vector<uint64_t> seeds = fuzz::seeds(15);
  // Its partial results are split over blocks, and a workspace has no extents among the inputs.
  seeds.push_back(30121);
  for (const uint64_t seed : seeds) {
    INFO("seed ", seed);
    CHECK(mismatch(run_totals(seed, device()), run_totals(seed, tj::Device::cpu())) == "");
  }
}

} // namespace
