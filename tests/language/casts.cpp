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

TEST_CASE("a cast to a narrow float sees the lowest bit, at every size") {
  // Just below, at and just above a tie of bf16 and of tf32, from subnormals to overflow.
  std::vector<int64_t> integers;
  Numbers floats = {NAN, INFINITY, -INFINITY, -0.0, 5e-324, 1e300, 0x1p128, 0x1.ffp127};
  for (const int64_t sign : {1, -1})
    for (const int64_t nudge : {-1, 0, 1})
      for (const int64_t tie : {0x1010, 0x1030, 0x1002, 0x1006}) {
        for (int shift = 8; shift < 51; ++shift)
          integers.push_back(sign * ((tie << shift) + nudge));
        for (const int power : {-150, -140, -136, -134, -133, -127, -126, -25, -14, 0, 127})
          floats.push_back(std::ldexp(double(sign * ((tie << 40) + nudge)), power - 52));
      }
  integers.resize(2048);
  floats.resize(2048);
  const Tensor out = poisoned({3, 2048}, tj::f64);
  for (const Tensor& x : {Tensor::from_host(device(), integers, {2048}), tensor(floats, tj::f64),
                          Tensor::from_host(device(), integers, {2048}, tj::i32),
                          Tensor::from_host(device(), integers, {2048}, tj::u64)}) {
    const tj::DType targets[] = {tj::bf16, tj::tf32, tj::f16};
    run(
        {1},
        [&](View x, View out) {
          for (int i = 0; i < 3; ++i)
            tj::scatter(out, {i, tj::arange(2048)},
                        tj::astype(tj::load(x, {0}, {2048}), targets[i]));
        },
        x, out);
    for (int i = 0; i < 3; ++i) {
      const auto through = [&](auto values) {
        return numbers(Tensor::from_host(tj::Device::cpu(), values, {2048}, targets[i]));
      };
      INFO(x.dtype(), " to ", targets[i]);
      CHECK_VALUES(out.slice(0, i, i + 1), x.dtype() == tj::f64   ? through(floats)
                                           : x.dtype() == tj::u64 ? through(x.to_host<uint64_t>())
                                                                  : through(x.to_host<int64_t>()));
    }
  }
}

TEST_CASE("bitcast between sizes sees the bytes as memory does") {
  const Tensor words = random({4, 32}, tj::f64);
  for (const tj::DType dtype : {tj::i8, tj::u16, tj::i32}) {
    const int64_t width = 256 / tj::size_of(dtype);
    const Tensor parts = Tensor::wrap(device(), words.data(), {4, width}, {width, 1}, dtype);
    const Tensor split = compute(words, [&](const Tile& x) { return tj::bitcast(x, dtype); });
    CHECK(split.shape() == parts.shape());
    CHECK_VALUES(split, numbers(parts));
    CHECK_VALUES(compute(parts, [](const Tile& x) { return tj::bitcast(x, tj::f64); }),
                 numbers(words));
  }
}

TEST_CASE("unpack") {
  const auto unpacked = [](const Tensor& words, tj::Packed format, tj::DType dtype) {
    return numbers(compute(words, [&](const Tile& x) { return tj::unpack(x, format, dtype); }));
  };
  const Tensor words = tensor({0x76543210, 0xfedcba98}, tj::u32);
  CHECK(unpacked(words, tj::Packed::u4, tj::bf16) == numbers(counting({16})));
  CHECK(unpacked(tensor({0x7f, -0x80}, tj::i8), tj::Packed::i4, tj::i8) == Numbers{-1, 7, 0, -8});
  CHECK(unpacked(words, tj::Packed::e2m1, tj::f16) ==
        Numbers{0, .5, 1, 1.5, 2, 3, 4, 6, 0, -.5, -1, -1.5, -2, -3, -4, -6});
  CHECK(mismatch(unpacked(tensor({0, 127, 254, 255}, tj::u8), tj::Packed::e8m0, tj::f32),
                 {0x1p-127, 1, 0x1p127, NAN}) == "");
}

TEST_CASE("a cast takes a rounding mode") {
  // The rows are for nearest, zero, down and up.
  const auto check = [](const Numbers& values, tj::DType from, tj::DType to, const Numbers& rows) {
    const Tensor out = poisoned({4, 4}, to);
    run(
        {1},
        [](View x, View out) {
          for (int mode = 0; mode < 4; ++mode)
            tj::store(out, {mode, 0},
                      tj::astype(tj::load(x, {0}, {4}), out.dtype(), {tj::Rounding(mode)}));
        },
        tensor(values, from), out);
    INFO(from, " to ", to);
    CHECK_VALUES(out, rows);
  };
  const double inf = INFINITY, tiny = 0x1p-149, more = 1 + 0x1p-10, top = 0x1p31 - 128;
  check({2.5, -2.7, 3.5, 300}, tj::f16, tj::i8,
        {2, -3, 4, 127, 2, -2, 3, 127, 2, -3, 3, 127, 3, -2, 4, 127});
  check(
      {1e6, -1e6, inf, NAN}, tj::f32, tj::f16,
      {inf, -inf, inf, NAN, 65504, -65504, inf, NAN, 65504, -inf, inf, NAN, inf, -65504, inf, NAN});
  check({1e-60, -1e-60, 3, 0}, tj::f64, tj::f32,
        {0, 0, 3, 0, 0, 0, 3, 0, 0, -tiny, 3, 0, tiny, 0, 3, 0});
  check({1.0001, -1.0009, 1, 0}, tj::f32, tj::tf32,
        {1, -more, 1, 0, 1, -1, 1, 0, 1, -more, 1, 0, more, -1, 1, 0});
  check({1000, -1000, 17, -447}, tj::f32, tj::f8e4m3,
        {448, -448, 16, -448, 448, -448, 16, -416, 448, -448, 16, -448, 448, -448, 18, -416});
  check({INT32_MAX, -INT32_MAX, INT32_MIN, 7}, tj::i32, tj::f32,
        {0x1p31, -0x1p31, -0x1p31, 7, top, -top, -0x1p31, 7, top, -0x1p31, -0x1p31, 7, 0x1p31, -top,
         -0x1p31, 7});
}

} // namespace
