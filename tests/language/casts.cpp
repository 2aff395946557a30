#include "support/testing.h"

#include <random>

namespace {

using namespace test;

Numbers cast(const Numbers& values, tj::DType from, tj::DType to) {
  return numbers(compute(tensor(values, from), [&](const Tile& x) { return tj::astype(x, to); }));
}

TEST_CASE("a cast to a narrower float rounds to nearest even") {
  CHECK(cast({1 + 0x1p-8, 1 + 0x3p-8}, tj::f32, tj::bf16) == Numbers{1, 1 + 0x1p-6});
  CHECK(cast({1 + 0x1p-11, 1 + 0x3p-11}, tj::f32, tj::tf32) == Numbers{1, 1 + 0x1p-9});
  CHECK(cast({65519, 65520, 0x1p-25, 0x3p-25}, tj::f32, tj::f16) ==
        Numbers{65504, INFINITY, 0, 0x1p-23});
  CHECK(cast({17, 19, 1000, -INFINITY}, tj::f32, tj::f8e4m3) == Numbers{16, 20, 448, -448});
  CHECK(cast({9, 11, 1e9, -INFINITY}, tj::f32, tj::f8e5m2) == Numbers{8, 12, 57344, -INFINITY});
}

TEST_CASE("a cast rounds once") {
  CHECK(cast({1 + 0x1p-11 + 0x1p-40}, tj::f64, tj::f16) == Numbers{1 + 0x1p-10});
  CHECK(cast({0x1p30 + 0x1p22 + 1}, tj::i32, tj::bf16) == Numbers{0x1p30 + 0x1p23});
  const Tensor big =
      Tensor::from_host(device(), std::vector<int64_t>{-(1L << 62) - (1L << 54) - 1}, {1});
  CHECK_VALUES(compute(big, [](const Tile& x) { return tj::astype(x, tj::bf16); }),
               {-0x1p62 - 0x1p55});
}

TEST_CASE("a cast to an integer truncates and saturates, and to bool tests for zero") {
  CHECK(cast({2.9, -2.9, 300, NAN}, tj::f32, tj::i8) == Numbers{2, -2, 127, 0});
  CHECK(cast({-1, 5e9, INFINITY, NAN}, tj::f64, tj::u32) == Numbers{0, 4294967295, 4294967295, 0});
  CHECK(cast({256, 0, -1, 1 << 16}, tj::i32, tj::bool_) == Numbers{1, 0, 1, 1});
  CHECK(cast({0.25, -0.0, NAN, 0}, tj::f16, tj::bool_) == Numbers{1, 0, 1, 0});
  CHECK(cast({257, -1}, tj::i32, tj::u8) == Numbers{1, 255});
}

TEST_CASE("every cast of random bits matches the host's conversion") {
  constexpr int types = static_cast<int>(tj::f64) + 1, count = 512;
  std::mt19937_64 engine;
  for (int from = 0; from < types; ++from) {
    const auto source = static_cast<tj::DType>(from);
    std::vector<uint64_t> bits(count);
    for (uint64_t& word : bits)
      word = engine() & (source == tj::tf32    ? 0xffffe000ffffe000
                         : source == tj::bool_ ? 0x0101010101010101
                                               : ~0ULL);
    const Tensor storage = Tensor::from_host(device(), bits, {count}),
                 out = poisoned({types, count}, tj::f64);
    const Tensor x = Tensor::wrap(device(), storage.data(), {count}, {1}, source);
    run(
        {1},
        [](View x, View out) {
          for (int to = 0; to < types; ++to)
            tj::scatter(
                out, {to, tj::arange(count)},
                tj::astype(tj::astype(tj::load(x, {0}, {count}), static_cast<tj::DType>(to)),
                           tj::f64));
        },
        x, out);
    for (int to = 0; to < types; ++to) {
      const auto target = static_cast<tj::DType>(to);
      const auto through = [&](auto values) {
        return numbers(Tensor::from_host(tj::Device::cpu(), values, {count}, target));
      };
      INFO(source, " to ", target);
      CHECK_VALUES(out.slice(0, to, to + 1), source > tj::u64    ? through(numbers(x))
                                             : source == tj::u64 ? through(x.to_host<uint64_t>())
                                                                 : through(x.to_host<int64_t>()));
    }
  }
}

TEST_CASE("bitcast keeps the bits") {
  CHECK_VALUES(compute(tensor({1, -2}), [](const Tile& x) { return tj::bitcast(x, tj::u32); }),
               {0x3f800000, 0xc0000000});
  CHECK_VALUES(compute(tensor({0x3c00, -0x4000}, tj::i16),
                       [](const Tile& x) { return tj::bitcast(x, tj::f16); }),
               {1, -2});
}

} // namespace
