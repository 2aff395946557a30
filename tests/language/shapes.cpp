#include "support/testing.h"

#include <bit>

namespace {

using namespace test;
using tj::Tiles;

TEST_CASE("full, ones and arange") {
  CHECK_VALUES(compute({},
                       [](const Tiles&) {
                         return tj::full({2, 2}, 3, tj::u8) + tj::ones({2}, tj::u8);
                       }),
               Numbers(4, 4));
  CHECK_VALUES(compute({}, [](const Tiles&) { return tj::arange(2048, tj::f16); }),
               numbers(counting({2048})));
}

TEST_CASE("reshape, expand_dims and broadcast_to") {
  const Tensor result = compute(counting({4, 8}), [](const Tile& x) {
    return tj::broadcast_to(tj::expand_dims(tj::reshape(x, {-1, 2}), 1), {2, 16, 4, 2});
  });
  CHECK(result.shape() == tj::Shape{2, 16, 4, 2});
  CHECK_VALUES(result, generate(256, [](int64_t i) { return i / 8 % 16 * 2 + i % 2; }));
}

TEST_CASE("transposes of every width and many shapes") {
  for (const tj::DType dtype : {tj::u8, tj::f16, tj::f32, tj::f64})
    for (const tj::Shape& shape : {tj::Shape{2, 4}, {64, 64}, {8, 512}, {256, 4}}) {
      const Tensor x = random(shape, dtype, 0, 200);
      INFO(dtype, " ", shape[0], "x", shape[1]);
      CHECK_VALUES(compute(x, [](const Tile& x) { return tj::transpose(x); }),
                   numbers(x.permute({1, 0})));
    }
}

TEST_CASE("a tile larger than shared memory is transposed in rounds") {
  const Tensor x = counting({256, 256});
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::transpose(x); }, {.regroup = false}),
               numbers(x.permute({1, 0})));
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::transpose(x) - x; }),
               generate(65536, [](int64_t i) { return 255 * (i % 256 - i / 256); }));
}

TEST_CASE("permute") {
  const Tensor x = counting({4, 8, 2, 16});
  CHECK_VALUES(compute(x,
                       [](const Tile& x) {
                         return tj::permute(x, {2, 0, -1, 1});
                       }),
               numbers(x.permute({2, 0, 3, 1})));
}

TEST_CASE("cat") {
  const std::vector<Tensor> halves = {counting({16, 8}), tensor(Numbers(128, -1), {16, 8})};
  CHECK_VALUES(compute(halves, [](const Tiles& t) { return tj::cat(t[0], t[1], 0); }),
               generate(256, [](int64_t i) { return i < 128 ? i : -1; }));
  CHECK_VALUES(compute(halves, [](const Tiles& t) { return tj::cat(t[0], t[1], 1); }),
               generate(256, [](int64_t i) { return i % 16 < 8 ? i / 16 * 8 + i % 16 : -1; }));
}

TEST_CASE("extract and insert, at fixed and run-time places") {
  const Tensor x = counting({16, 64});
  CHECK_VALUES(compute(x,
                       [](const Tile& x) {
                         return tj::extract(x, {1, 3}, {4, 16});
                       }),
               numbers(x.slice(0, 4, 8).slice(1, 48, 64)));
  CHECK_VALUES(compute(x, [](const Tile& x) { return tj::extract(x, {2, 5}, {}); }), {133});
  for (const int part : {2, 4, -1}) {
    const std::vector<Tensor> inputs = {x, tensor({double(part)}, tj::i32)};
    CHECK_VALUES(compute(inputs,
                         [](const Tiles& t) {
                           return tj::extract(t[0], {t[1], 0}, {4, 64});
                         }),
                 part == 2 ? numbers(x.slice(0, 8, 12)) : Numbers(256));
    CHECK_VALUES(
        compute(inputs,
                [](const Tiles& t) {
                  return tj::insert(t[0], {1, t[1]}, -tj::reshape(tj::arange(128), {8, 16}));
                }),
        generate(1024, [&](int64_t i) {
          return i >= 512 && i % 64 / 16 == part ? -((i / 64 - 8) * 16 + i % 16) : i;
        }));
  }
}

TEST_CASE("shift") {
  for (const int amount : {0, 3, -5, 64, -1000})
    CHECK_VALUES(compute({counting({8, 64}), tensor({double(amount)}, tj::i64)},
                         [](const Tiles& t) { return tj::shift(t[0], 1, t[1], {.padding = -1}); }),
                 generate(512, [&](int64_t i) {
                   return i % 64 - amount >= 0 && i % 64 - amount < 64 ? i - amount : -1;
                 }));
  CHECK_VALUES(compute(counting({128, 128}), [](const Tile& x) { return tj::shift(x, 0, 1); }),
               generate(16384, [](int64_t i) { return std::max(i - 128, 0L); }));
}

TEST_CASE("flip") {
  CHECK_VALUES(
      compute(counting({4, 2, 64}), [](const Tile& x) { return tj::flip(tj::flip(x, 0), -1); }),
      generate(512, [](int64_t i) { return (3 - i / 128) * 128 + i / 64 % 2 * 64 + 63 - i % 64; }));
}

TEST_CASE("take_along") {
  const auto take = [](const Tensor& x, const Tensor& indices, int axis) {
    return compute({x, indices},
                   [&](const tj::Tiles& t) { return tj::take_along(t[0], t[1], axis); });
  };
  const Tensor x = random({8, 64}), indices = random({8, 16}, tj::i64, -70, 70);
  const Numbers values = numbers(x), places = numbers(indices);
  CHECK_VALUES(take(x, indices, 1), generate(128, [&](int64_t i) {
                 const auto place =
                     static_cast<int64_t>(places[i] < 0 ? places[i] + 64 : places[i]);
                 return place < 0 || place >= 64 ? 0 : values[i / 16 * 64 + place];
               }));
  CHECK_VALUES(take(counting({4, 2}), tensor({3, 1}, {2, 1}, tj::u8), 0), {6, 7, 2, 3});
  CHECK_VALUES(take(tensor({5, 6}, {1, 2}), tensor({1, 0, 1, 1}, {2, 2}, tj::i32), 1),
               {6, 5, 6, 6});
}

TEST_CASE("loads and stores add and drop axes of size 1, and a product needs no accumulator") {
  const Tensor x = random({3, 14, 2, 16}, tj::f16), sums = poisoned({14}),
               out = poisoned({3, 14, 14});
  run(
      {3},
      [](View x, View sums, View out) {
        const tj::LoadOptions head = {.order = {0, 2, 1, 3}};
        const Tile a = tj::load(x, {tj::bid(0), 1, 0, 0}, {16, 16}, head);
        tj::store(out, {tj::bid(0), 0, 0}, tj::mma(a, tj::transpose(a)));
        const Tile inside = tj::in_bounds(x, {0, 1, 0, 0}, {16, 16}, head);
        tj::if_then(tj::bid(0) == 0,
                    [&] { tj::store(sums, {0}, tj::sum(inside, 1, {.keepdims = true})); });
      },
      x, sums, out);
  const Numbers v = numbers(x);
  CHECK_VALUES(sums, Numbers(14, 16));
  CHECK_VALUES(out,
               generate(out.size(),
                        [&](int64_t i) {
                          double total = 0;
                          for (int k = 16; k < 32; ++k)
                            total += v[i / 14 * 32 + k] * v[(i / 196 * 14 + i % 14) * 32 + k];
                          return total;
                        }),
               1e-5);
}

TEST_CASE("halves that are taken and joined again and again") {
  // A Walsh-Hadamard transform, whose every step takes the lowest bit and adds a highest.
  const Tensor x = random({2, 1024}, tj::i32, -9, 9);
  const Tensor result = compute(x, [](Tile x) {
    for (int step = 0; step < 10; ++step) {
      const auto half = [&](int which) {
        return tj::reshape(tj::extract(tj::reshape(x, {2, 512, 2}), {0, 0, which}, {2, 512, 1}),
                           {2, 512});
      };
      x = tj::cat(half(0) + half(1), half(0) - half(1), 1);
    }
    return x;
  });
  const Numbers given = numbers(x);
  CHECK_VALUES(result, generate(2048, [&](int64_t i) {
                 double sum = 0;
                 for (unsigned j = 0; j < 1024; ++j)
                   sum +=
                       (std::popcount(j & unsigned(i)) % 2 ? -1 : 1) * given[i / 1024 * 1024 + j];
                 return sum;
               }));
}

} // namespace
