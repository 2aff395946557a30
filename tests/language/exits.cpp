// Break, continue and return at run time, against the same program in plain C++.
#include "support/testing.h"

namespace {

using namespace test;

/// What `traced` computes for one element.
int native(int block, int x) {
  int last = -1;
  if (block == 3) return 101;
  for (int i = block % 2; i < block; ++i) {
    x += 1;
    if (i == 1) continue;
    if (i % 2 == 0) {
      x *= 3;
      if (i + block == 13) break;
      x += 7;
    }
    for (int j = 0; j != i;) {
      ++j;
      if (j == 2) continue;
      if (j * block == 44) return 101;
      if (j == 5) break;
      x += j;
    }
    last = i;
  }
  return x * 100 + last;
}

void traced(View out) {
  const Tile block = tj::bid(0);
  Tile x = tj::arange(64), last = -1;
  tj::return_if(block == 3);
  for (const Tile i : tj::range(block % 2, block)) {
    x += 1;
    tj::continue_if(i == 1);
    tj::if_then(i % 2 == 0, [&] {
      x *= 3;
      tj::break_if(i + block == 13);
      x += 7;
    });
    Tile j = 0;
    tj::while_loop([&] { return j != i; },
                   [&] {
                     j += 1;
                     tj::continue_if(j == 2);
                     tj::if_then(j * block == 44, [] { tj::return_if(true); });
                     tj::break_if(j == 5);
                     x += j;
                   });
    last = i;
  }
  tj::store(out, {block, 0}, x * 100 + last);
}

TEST_CASE("exits do what C++'s do, through branches and nested loops") {
  const Tensor out = poisoned({14, 64}, tj::i32);
  run({14}, traced, out);
  CHECK_VALUES(out,
               generate(out.size(), [](int64_t i) { return native(int(i / 64), int(i % 64)); }));
}

TEST_CASE("a break ends a long loop at once, and what follows it has no effect") {
  const Tensor count = Tensor::zeros(device(), {3000}, tj::i32);
  run(
      {3000},
      [](View count) {
        for (const Tile i : tj::range(INT32_MAX)) {
          Tile step = tj::astype(i, tj::f32); // a local may change its type past an exit
          tj::break_if(i == tj::bid(0) % 4);
          step = 1;
          tj::store(count, {tj::bid(0)}, tj::load(count, {tj::bid(0)}, {}) + step);
        }
      },
      count);
  CHECK_VALUES(count, generate(3000, [](int64_t i) { return i % 4; }));
}

TEST_CASE("a product loop may skip trips and stop") {
  const Tensor a = tensor(Numbers(64 * 256, 1), {64, 256}, tj::f16), out = poisoned({64, 64});
  run(
      {1},
      [](View a, View out) {
        Tile acc = tj::zeros({64, 64}, tj::f32);
        for (const Tile k : tj::range(8)) {
          tj::continue_if(k == 2);
          const Tile part = tj::load(a, {0, k}, {64, 32});
          acc = tj::mma(part, tj::transpose(part), acc);
          tj::break_if(tj::max(acc) > 100);
        }
        tj::store(out, {0, 0}, acc);
      },
      a, out);
  CHECK_VALUES(out, Numbers(4096, 128));
}

} // namespace
