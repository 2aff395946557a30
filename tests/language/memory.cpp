#include "support/testing.h"

namespace {

using namespace test;

const tj::Kernel copy("copy", [](View x, View out, int tm, int tn) {
  tj::store(out, {tj::bid(0), tj::bid(1)}, tj::load(x, {tj::bid(0), tj::bid(1)}, {tm, tn}));
});

Numbers copied(const Tensor& x, int tm = 4, int tn = 16) {
  const Tensor out = poisoned(x.shape(), x.dtype());
  copy.launch(stream(), {tj::cdiv(x.shape(0), tm), tj::cdiv(x.shape(1), tn)}, x, out, tm, tn);
  return numbers(out);
}

TEST_CASE("every type is copied, whole and ragged") {
  for (int type = 0; type <= static_cast<int>(tj::f64); ++type)
    for (const int columns : {64, 37}) {
      const Tensor x = random({9, columns}, static_cast<tj::DType>(type), -3, 100);
      CAPTURE(x.dtype());
      CHECK(mismatch(copied(x), numbers(x)) == "");
    }
}

TEST_CASE("any strides work") {
  const Tensor x = counting({12, 40});
  CHECK(mismatch(copied(x.permute({1, 0})),
                 generate(480, [](int64_t i) { return i % 12 * 40 + i / 12; })) == "");
  CHECK(mismatch(copied(x.slice(1, 1, 40, 3)),
                 generate(156, [](int64_t i) { return i / 13 * 40 + 1 + i % 13 * 3; })) == "");
  CHECK(mismatch(copied(x.slice(1, 39, -1, -1).slice(0, 11, -1, -1)),
                 generate(480, [](int64_t i) { return 479 - i; })) == "");
  CHECK(mismatch(copied(Tensor::wrap(device(), x.data(), {5, 40}, {0, 1}, tj::f32)),
                 generate(200, [](int64_t i) { return i % 40; })) == "");
  CHECK(copied(counting({2, 5}).slice(1, 0, 4))[1 * 4 + 2] == 7);
}

TEST_CASE("a view shifted by one element gives the right answer") {
  const Tensor x = counting({8, 64}, tj::f16), whole = poisoned({8, 64}, tj::f16);
  copy.launch(stream(), {2, 1}, x.slice(1, 1, 64), whole.slice(1, 1, 64), 4, 64);
  CHECK_VALUES(whole, generate(512, [](int64_t i) { return i % 64 ? i : NAN; }));
}

TEST_CASE("a vector never writes past a short view") {
  const Tensor x = tensor(Numbers(8, 7));
  run(
      {1}, [](View out) { tj::store(out, {0}, tj::zeros({1024}, tj::f32)); }, x.slice(0, 0, 1));
  CHECK_VALUES(x, {0, 7, 7, 7, 7, 7, 7, 7});
}

TEST_CASE("outside the tensor is padding, and is never stored") {
  const tj::Kernel kernel("edges", [](View x, View out, tj::Scalar<int64_t> index) {
    tj::store(out, {0}, tj::load(x, {index}, {4}, {.padding = -1}));
    tj::store(x, {index}, tj::full({4}, 9, tj::f32));
  });
  for (const int64_t index :
       {int64_t{-1}, int64_t{2}, int64_t{1} << 32, int64_t{1} << 62, INT64_MIN, int64_t{1}}) {
    const Tensor x = counting({6}), out = poisoned({4});
    kernel.launch(stream(), {1}, x, out, index);
    CHECK_VALUES(out, index == 1 ? Numbers{4, 5, -1, -1} : Numbers(4, -1));
    CHECK_VALUES(x, index == 1 ? Numbers{0, 1, 2, 3, 9, 9} : Numbers{0, 1, 2, 3, 4, 5});
  }
}

TEST_CASE("an empty tensor is all padding, and an empty grid runs nothing") {
  const Tensor out = poisoned({4});
  const auto body = [](View x, View out) {
    tj::store(out, {0}, tj::load(x, {0}, {4}, {.padding = 5}));
  };
  run({3, 0}, body, poisoned({0}), out);
  CHECK_VALUES(out, Numbers(4, NAN));
  run({1}, body, poisoned({0}), out);
  CHECK_VALUES(out, Numbers(4, 5));
}

TEST_CASE("order permutes the axes of index and tile") {
  const Tensor x = counting({6, 10}), out = poisoned({10, 6}), back = poisoned({6, 10});
  run(
      {3, 3},
      [](View x, View out, View back) {
        const Tile tile = tj::load(x, {tj::bid(0), tj::bid(1)}, {4, 2}, {.order = {1, 0}});
        tj::store(out, {tj::bid(0), tj::bid(1)}, tile);
        tj::store(back, {tj::bid(0), tj::bid(1)}, tile, {.order = {1, 0}});
      },
      x, out, back);
  CHECK_VALUES(out, numbers(x.permute({1, 0})));
  CHECK_VALUES(back, numbers(x));
}

TEST_CASE("a step makes overlapping windows") {
  const Tensor out = poisoned({5});
  run(
      {5},
      [](View x, View out) {
        tj::store(out, {tj::bid(0)}, tj::sum(tj::load(x, {tj::bid(0)}, {4}, {.step = {3}})));
      },
      counting({14}), out);
  CHECK_VALUES(out, {6, 18, 30, 42, 25});
}

TEST_CASE("loads and stores at an element offset, and the in-bounds mask") {
  const tj::Kernel kernel("offset", [](View x, View out, View mask, tj::Scalar<int> offset) {
    tj::store_at(out, {offset + 1}, tj::load_at(x, {offset}, {256}));
    tj::store(mask, {0}, tj::in_bounds(x, {offset}, {256}, {.step = {1}}));
  });
  for (const int offset : {-3, 0, 5, 200}) {
    const Tensor out = poisoned({300}), mask = poisoned({256}, tj::bool_);
    kernel.launch(stream(), {1}, counting({250}), out, mask, offset);
    CHECK_VALUES(out, generate(300, [&](int64_t i) {
                   return i <= offset || i > offset + 256 ? NAN : i >= 1 && i <= 250 ? i - 1 : 0;
                 }));
    CHECK_VALUES(mask,
                 generate(256, [&](int64_t i) { return i + offset >= 0 && i + offset < 250; }));
  }
}

TEST_CASE("a slice has bounds of its own, at run time") {
  const Tensor out = poisoned({4});
  run(
      {4},
      [](View x, View starts, View out) {
        const View part =
            x.slice(0, tj::load(starts, {tj::bid(0)}, {}), tj::load(starts, {tj::bid(0) + 1}, {}));
        tj::store(out, {tj::bid(0)}, tj::sum(tj::load(part, {0}, {512})) + 1000 * part.shape(0));
      },
      counting({20}), tensor({-5, 3, 3, 10, 99}, tj::i32), out);
  CHECK_VALUES(out, {3003, 0, 7042, 10145});
}

TEST_CASE("gather and scatter take masks, and skip what is outside") {
  const Tensor out = poisoned({8}), scattered = poisoned({6});
  run(
      {1},
      [](View x, View indices, View out, View scattered) {
        const Tile i = tj::load(indices, {0}, {8});
        tj::store(out, {0}, tj::gather(x, {i}, {.mask = i != 2, .padding = -1}));
        tj::scatter(scattered, {i}, tj::arange(8, tj::f32), {.mask = i != 5});
      },
      counting({6}), tensor({5, -1, 2, 0, 6, 3, 1000, 1}, tj::i32), out, scattered);
  CHECK_VALUES(out, {5, -1, -1, 0, -1, 3, -1, 1});
  CHECK_VALUES(scattered, {3, 7, 2, 5, NAN, NAN});
}

TEST_CASE("gathered rows may start anywhere") {
  const Tensor out = poisoned({4, 64}, tj::f16), rows = poisoned({4, 64}, tj::f16);
  run(
      {1},
      [](View flat, View table, View starts, View out, View rows) {
        const Tile start = tj::reshape(tj::load(starts, {0}, {4}), {4, 1});
        tj::store(out, {0, 0}, tj::gather(flat, {start + tj::arange(64)}));
        tj::store(rows, {0, 0}, tj::gather(table, {start, tj::arange(64)}));
      },
      counting({128}, tj::f16), counting({2, 64}, tj::f16), tensor({0, 1, 0, 1}, tj::i32), out,
      rows);
  CHECK_VALUES(out, generate(256, [](int64_t i) { return i / 64 % 2 + i % 64; }));
  CHECK_VALUES(rows, generate(256, [](int64_t i) { return i % 128; }));
}

TEST_CASE("a block sees its own stores, whichever threads made them") {
  const Tensor scratch = poisoned({1024}, tj::i32), out = poisoned({1024}, tj::i32);
  const tj::Kernel kernel("reverse", [](View scratch, View out) {
    tj::store(scratch, {0}, tj::arange(1024));
    tj::store(out, {0}, tj::gather(scratch, 1023 - tj::arange(1024)));
    tj::store(scratch, {0}, tj::zeros({1024}, tj::i32));
  });
  for (int repeat = 0; repeat < 3; ++repeat) {
    kernel.launch(stream(), {1}, scratch, out);
    CHECK_VALUES(out, generate(1024, [](int64_t i) { return 1023 - i; }));
  }
}

TEST_CASE("arguments may overlap") {
  const tj::Kernel twice("twice", [](View x, View out) {
    tj::store(out, {tj::bid(0)}, tj::load(x, {tj::bid(0)}, {16384}) * 2);
  });
  const Tensor same = counting({20000}), shifted = counting({16385}), woven = counting({20000});
  twice.launch(stream(), {2}, same, same);
  CHECK_VALUES(same, generate(20000, [](int64_t i) { return 2 * i; }));
  twice.launch(stream(), {1}, shifted.slice(0, 0, 16384), shifted.slice(0, 1, 16385));
  CHECK_VALUES(shifted, generate(16385, [](int64_t i) { return i ? 2 * (i - 1) : 0; }));
  twice.launch(stream(), {1}, woven.slice(0, 0, 20000, 2), woven.slice(0, 1, 20000, 2));
  CHECK_VALUES(woven, generate(20000, [](int64_t i) { return i % 2 ? 2 * (i - 1) : i; }));
}

/// Pages that are never touched cost nothing on the host.
Tensor huge(const tj::Shape& shape, tj::DType dtype) {
  return Tensor::empty(device(), shape, dtype);
}

TEST_CASE("offsets beyond 32 bits") {
  const auto last_tile = [](const Tensor& x, int64_t width) {
    const Tensor out = poisoned({1, width});
    run(
        {1},
        [&](View x, View out) {
          const tj::Tiles last = {x.shape(0) - 1, x.shape(1) - width};
          tj::store_at(x, last, tj::reshape(tj::arange(width, x.dtype()), {1, width}));
          tj::store(out, {0, 0}, tj::load_at(x, last, {1, width}));
        },
        x, out);
    CHECK_VALUES(out, numbers(counting({width})));
    CHECK_VALUES(x.slice(0, x.shape(0) - 1, x.shape(0)).slice(1, x.shape(1) - width, x.shape(1)),
                 numbers(out));
  };
  last_tile(huge({65537, 32768}, tj::f16), 64);
  last_tile(huge({1, 2L * 268435457}, tj::f32).slice(1, 0, 2L * 268435457, 2), 64);
  last_tile(huge({1, (int64_t{1} << 32) + 64}, tj::u8), 64);
}

TEST_CASE("tensors of rank 0 and rank 8") {
  const Tensor scalar = poisoned({}), deep = poisoned(tj::Shape(8, 2));
  run(
      {1},
      [](View x, View scalar, View deep) {
        const Tile all = tj::load(x, tj::Tiles(8, 0), tj::Shape(8, 2));
        tj::store(scalar, {}, tj::sum(all));
        tj::store(deep, tj::Tiles(8, 0), all);
      },
      counting(tj::Shape(8, 2)), scalar, deep);
  CHECK_VALUES(scalar, {255 * 128});
  CHECK_VALUES(deep, numbers(counting({256})));
}

TEST_CASE("eviction hints reach the instructions, and change no value") {
  using enum tj::Eviction;
  const tj::Kernel copy("copy", [](View x, View out) {
    tj::store(out, {tj::bid(0)}, tj::load(x, {tj::bid(0)}, {512}, {.eviction = first}),
              {.eviction = last});
  });
  const Tensor x = random({1001}), out = poisoned({1001});
  copy.launch(stream(), {2}, x, out);
  CHECK_VALUES(out, numbers(x));
  const std::string ptx = copy.compile("sm_75", x, out).ptx();
  CHECK_CONTAINS(ptx, "ld.global.nc.L1::evict_first");
  CHECK_CONTAINS(ptx, "st.global.L1::evict_last");
}

} // namespace
