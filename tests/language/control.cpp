#include "support/testing.h"

#include <unistd.h>

namespace {

using namespace test;
using tj::Tiles;

TEST_CASE("ranges count as Python's do") {
  const tj::Kernel kernel(
      "range", [](View out, tj::Scalar<int> start, tj::Scalar<int> stop, tj::Scalar<int> step) {
        Tile trips = 0, last = -1;
        for (const Tile i : tj::range(start, stop, step)) {
          trips += 1;
          last = i;
        }
        tj::store(out, {0}, trips);
        tj::store(out, {1}, last);
      });
  const auto walk = [&](int start, int stop, int step) {
    const Tensor out = poisoned({2}, tj::i32);
    kernel.launch(stream(), {1}, out, start, stop, step);
    return numbers(out);
  };
  CHECK(walk(2, 11, 3) == Numbers{3, 8});
  CHECK(walk(5, -4, -2) == Numbers{5, -3});
  CHECK(walk(5, 5, 1) == Numbers{0, -1});
  CHECK(walk(5, 2, 1) == Numbers{0, -1});
  CHECK(walk(0, 9, 0) == Numbers{0, -1});
  CHECK(walk(INT32_MIN, INT32_MAX, 1 << 30) == Numbers{4, 1 << 30});
}

TEST_CASE("branches and loops nest, and carry what they assign") {
  const Tensor out = poisoned({6, 64}, tj::i32);
  run(
      {6},
      [](View out) {
        Tile x = tj::arange(64), untouched = x * 2;
        for (const Tile i : tj::range(tj::bid(0)))
          tj::if_else(
              i % 2 == 0, [&] { x = x + untouched; },
              [&] {
                for (const Tile j : tj::range(i)) tj::if_then(j > 0, [&] { x += j; });
              });
        tj::store(out, {tj::bid(0), 0}, tj::expand_dims(x, 0));
      },
      out);
  CHECK_VALUES(out, generate(384, [](int64_t i) {
                 return i % 64 * (1 + 2 * ((i / 64 + 1) / 2)) + (i / 64 > 3 ? 3 : 0);
               }));
}

TEST_CASE("a variable may get its first value in both sides of a branch") {
  const Tensor result = compute(tensor({3}), [](const Tile& x) {
    Tile y;
    tj::if_else(
        x > 2, [&] { y = x * 2; }, [&] { y = -x; });
    return y;
  });
  CHECK_VALUES(result, {6});
}

TEST_CASE("while loops") {
  const Tensor out = poisoned({8}, tj::i32);
  run(
      {8},
      [](View out) {
        Tile n = tj::bid(0) + 1, steps = 0;
        tj::while_loop([&] { return n != 1; },
                       [&] {
                         n = tj::where(n % 2 == 0, n / 2, 3 * n + 1);
                         steps += 1;
                       });
        tj::store(out, {tj::bid(0)}, steps);
      },
      out);
  CHECK_VALUES(out, {0, 1, 7, 2, 5, 8, 16, 3});
}

TEST_CASE("std::swap works in a loop") {
  const Tensor result = compute(counting({256}, tj::i32), [](const Tile& x) {
    Tile a = x, b = x + 1, p = 1, q = 2;
    for ([[maybe_unused]] const Tile trip : tj::range(5)) {
      std::swap(a, b);
      b += a;
      std::swap(p, q);
    }
    return b * 100 + p * 10 + q;
  });
  CHECK_VALUES(result, generate(256, [](int64_t i) { return (13 * i + 8) * 100 + 21; }));
}

TEST_CASE("a vector of tiles may grow in a loop") {
  const ScopedVariable quiet("TILEJIT_NOTICES", "region=off");
  const Tensor result = compute(counting({4}, tj::i32), [](const Tile& x) {
    Tiles state = {x};
    for (const Tile trip : tj::range(3)) {
      state[0] += 1;
      for (int i = 0; i < 9; ++i) state.push_back(state.back() + trip);
      tj::if_then(trip > 0, [&] { state[0] = state[0] + state[9]; });
    }
    return state[0];
  });
  CHECK_VALUES(result, generate(4, [](int64_t i) { return 4 * i + 46; }));
}

TEST_CASE("each block of a large grid runs once") {
  const tj::Kernel mark("mark", [](View out) {
    const Tile place =
        (tj::bid(0) * tj::num_blocks(1) + tj::bid(1)) * tj::num_blocks(2) + tj::bid(2);
    tj::store(out, {place}, tj::load(out, {place}, {}) + place + 1);
  });
  for (const tj::Grid& grid : {tj::Grid{1, 65536}, {3, 5, 7}, {2, 1, 70001}}) {
    const int64_t blocks = grid.size[0] * grid.size[1] * grid.size[2];
    const Tensor out = Tensor::zeros(device(), {blocks + 300}, tj::i32);
    mark.launch(stream(), grid, out);
    CHECK_VALUES(out, generate(blocks + 300, [&](int64_t i) { return i < blocks ? i + 1 : 0; }));
  }
}

enum class Sign { plus, minus };

TEST_CASE("constants select variants, and scalars arrive at run time") {
  int traces = 0;
  const tj::Kernel kernel("parameters", [&](View out, tj::Scalar<float> x,
                                            const tj::Scalar<bool>& on, Sign sign,
                                            tj::DType through, bool twice) {
    ++traces;
    const Tile y = tj::astype(
        tj::astype(tj::where(on, sign == Sign::plus ? Tile(x) : -x, 0), through), tj::f32);
    tj::store(out, {0}, twice ? y * 2 : y);
  });
  const Tensor out = poisoned({1});
  kernel.launch(stream(), {1}, out, 2.5, true, Sign::minus, tj::i32, true);
  CHECK_VALUES(out, {-4});
  kernel.launch(stream(), {1}, out, 7, true, Sign::minus, tj::i32, true);
  CHECK_VALUES(out, {-14});
  CHECK(traces == 1);
  kernel.launch(stream(), {1}, out, 2.5F, true, Sign::plus, tj::f16, false);
  CHECK_VALUES(out, {2.5});
  CHECK(traces == 2);
}

TEST_CASE("a kernel's name is only a name") {
  for (const char* name : {"max", "main", "a b\"c", "*/\n#error\\", "", "größe"}) {
    const Tensor out = poisoned({1});
    tj::Kernel(name, [](View out) { tj::store(out, {0}, 1); }).launch(stream(), {1}, out);
    CHECK_VALUES(out, {1});
  }
}

TEST_CASE("print writes a line for scalars, and a line an element for tiles") {
  Capture capture(STDOUT_FILENO);
  run(
      {1},
      [](View x) {
        tj::print("block {} is 100%s {{sure}}: \"{}\"", {tj::bid(0), true});
        tj::print("{} {}", {tj::load(x, {0, 0}, {2, 2}) / 2, -3});
        tj::assert_(tj::load(x, {0, 0}, {2, 2}) >= 0);
      },
      counting({2, 2}, tj::f16));
  device().synchronize();
  CHECK(capture.finish() ==
        "block 0 is 100%s {sure}: \"1\"\n[0, 0] 0 -3\n[0, 1] 0.5 -3\n[1, 0] 1 -3\n[1, 1] 1.5 -3\n");
}

} // namespace
