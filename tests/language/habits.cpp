// Ordinary C++ spellings give the numbers that they appear to.
#include "support/testing.h"

namespace {

using namespace test;
using tj::Tiles;

/// Row i is result i of `function` on {-2, -1, 1, 3}, in f64. Any notice is a failure.
Numbers results(tj::DType dtype, const std::function<Tiles(Tile)>& function, int count) {
  const ScopedVariable strict("TILEJIT_NOTICES", "error");
  const Tensor out = poisoned({count, 4}, tj::f64);
  run(
      {1},
      [&](View x, View out) {
        int row = 0;
        for (const Tile& result : function(tj::load(x, {0}, {4})))
          tj::scatter(out, {row++, tj::arange(4)}, tj::astype(result, tj::f64));
      },
      tensor({-2, -1, 1, 3}, dtype), out);
  return numbers(out);
}

void check(tj::DType dtype, const std::function<Tiles(Tile)>& function,
           const std::vector<Numbers>& rows, double tolerance = 0) {
  const Numbers found = results(dtype, function, static_cast<int>(rows.size()));
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    INFO("result ", i);
    CHECK(mismatch({found.begin() + 4 * i, found.begin() + 4 * i + 4}, rows[i], tolerance) == "");
  }
}

Numbers times(double factor) { return {-2 * factor, -factor, factor, 3 * factor}; }

TEST_CASE("a host number is not rounded to a narrow float before the operation") {
  check(tj::f16,
        [](const Tile& x) {
          const Tile tenth = tj::full({4}, 0.1, tj::f16), count = 1 << 17;
          return Tiles{x * 1024 / 131072,
                       x / 256 * 65536.0,
                       x * 1024 / count,
                       tj::floordiv(x, 1e6),
                       tj::mod(tj::abs(x), 1e6),
                       tj::where(x > 0, x, -1e9),
                       tenth == 0.1,
                       x * 0 < 1e-12};
        },
        {times(0x1p-7),
         times(256),
         times(0x1p-7),
         {-1, -1, 0, 0},
         {2, 1, 1, 3},
         {-INFINITY, -INFINITY, 1, 3},
         {1, 1, 1, 1},
         {1, 1, 1, 1}});
  check(tj::f8e4m3,
        [](const Tile& x) {
          return Tiles{x * 64 / 1024, x * 448 < 1000, x > -INFINITY};
        },
        {times(0x1p-4), {1, 1, 1, 1}, {1, 1, 1, 1}});
}

TEST_CASE("a double keeps its digits until it meets an f32 tile") {
  check(
      tj::f64,
      [](const Tile& x) {
        const Tile tenth = 0.1, single = 0.1F, three = 3;
        Tile looped = x * 0, halved = 0.1, chosen = 0.1;
        for ([[maybe_unused]] const Tile i : tj::range(2)) {
          looped = x * tenth;
          halved = halved / 2;
        }
        tj::if_then(tj::bid(0) == 0, [&] { chosen = 0.3; });
        const Tile in_f32 = tj::astype(x, tj::f32) * tenth;
        return Tiles{x * tj::where(x > 0, 0.1, 0.2),
                     looped,
                     x * halved,
                     x * chosen,
                     x * (1.0 / three),
                     x * single,
                     in_f32,
                     x * Tile(1e-300) * 1e300};
      },
      {{-0.4, -0.2, 0.1, 3 * 0.1},
       times(0.1),
       times(0.025),
       times(0.3),
       times(1.0 / 3),
       times(0.1F),
       {-0.2F, -0.1F, 0.1F, 3 * 0.1F},
       times(1)},
      1e-15);
}

TEST_CASE("a 64-bit host integer makes an i64, and narrow integers sum in 32 bits") {
  check(tj::i8,
        [](const Tile& x) {
          Tile total = int64_t{0}, size = size_t{4};
          for ([[maybe_unused]] const Tile i : tj::range(3)) total += 1 << 30;
          tj::if_then(tj::bid(0) == 0, [&] { size = 5; });
          const Tile large = tj::astype(x, tj::i32) + 2000000000;
          return Tiles{total,
                       size << 32,
                       tj::sum(x + 100),
                       tj::cumsum(x + 100, 0),
                       tj::prod(tj::astype(x + 10, tj::u8)),
                       tj::sum(x + 100, 0, {.dtype = tj::i8}),
                       tj::sum(large, 0, {.dtype = tj::i64}),
                       tj::cumsum(large, 0, {.dtype = tj::i64}),
                       tj::sum(tj::full({4}, 60000, tj::f16), 0, {.dtype = tj::f32})};
        },
        {Numbers(4, 3221225472),
         Numbers(4, 0x5p32),
         Numbers(4, 401),
         {98, 197, 298, 401},
         Numbers(4, 10296),
         Numbers(4, -111),
         Numbers(4, 8000000001),
         {1999999998, 3999999997, 5999999998, 8000000001},
         Numbers(4, 240000)});
}

TEST_CASE("max and min with a float compare elements") {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  check(tj::f32,
        [](const Tile& x) {
          return Tiles{max(x, 0.0F), min(x, 0.5), max(x, 0)};
        },
        {{0, 0, 1, 3}, {-2, -1, 0.5, 0.5}, {3, 3, 3, 3}});
#pragma GCC diagnostic pop
}

TEST_CASE("vectors of tiles may be swapped and moved in loops and branches") {
  check(tj::f32,
        [](const Tile& x) {
          Tiles now{x}, next{x}, kept{x}, other{x * 100}, state{x}, filled;
          std::vector<Tile> stepped{x};
          for ([[maybe_unused]] const Tile i : tj::range(3)) {
            next[0] = now[0] * 2;
            std::swap(now, next);
            stepped = Tiles{stepped[0] * 3};
            filled.push_back(state[0] + x); // NOLINT(bugprone-use-after-move): it is traced once
            state = std::move(filled);
          }
          tj::if_then(tj::bid(0) > 0, [&] { kept = std::move(other); });
          tj::if_then(tj::bid(0) > 0, [&] { kept.swap(now); });
          return Tiles{now[0], stepped[0], state[0], kept[0]};
        },
        {times(8), times(27), times(4), times(1)});
}

TEST_CASE("logical operators take tiles and host bools on either side") {
  check(
      tj::f32,
      [](const Tile& x) {
        const tj::Scalar<bool> yes(tj::bid(0) == 0);
        return Tiles{x > 0 && true, false && x > 0, x > 0 || true, false || !(x > 0), yes && !yes};
      },
      {{0, 0, 1, 1}, {0, 0, 0, 0}, {1, 1, 1, 1}, {1, 1, 0, 0}, {0, 0, 0, 0}});
}

TEST_CASE("an index into an axis of 2^31 elements or more does not wrap") {
  const Tensor one = tensor({1}), out = poisoned({5});
  run(
      {1},
      [](View x, View out, tj::Scalar<int> block) {
        const Tile places = block * 4096 + tj::arange(64);
        Tile offset = 0;
        for ([[maybe_unused]] const Tile i : tj::range(5)) offset += 1 << 29;
        tj::store(out, {0}, tj::sum(tj::gather(x, {places}, {.mask = places < x.shape(0)})));
        tj::store(out, {1}, tj::sum(tj::load_at(x, {offset}, {64})));
        tj::store(out, {2}, tj::sum(tj::load(x.slice(0, block << 12, x.shape(0)), {0}, {64})));
        tj::store(out, {3}, tj::sum(tj::gather(x, {tj::minimum(places, x.shape(0) - 1)})));
        tj::store(out, {4}, offset < 0); // as a value, it is still an i32
      },
      Tensor::wrap(device(), one.data(), {3L << 30}, {0}, tj::f32), out, 700000);
  CHECK_VALUES(out, {64, 64, 64, 64, 1});
}

} // namespace
