#include "support/references.h"
#include "tilejit/call.h"

namespace {

using namespace test;
using Atomic = Tile (*)(const View&, const tj::Indices&, const tj::Operand&,
                        const tj::AtomicOptions&);

TEST_CASE("each atomic updates its element and returns the old value") {
  struct Case {
    Atomic atomic;
    bool takes_floats;
    Numbers expected;
  };
  const Case cases[] = {
      {tj::atomic_add, true, {17, 9, 12, 7}}, {tj::atomic_min, true, {5, 3, 6, 0}},
      {tj::atomic_max, true, {12, 6, 6, 7}},  {tj::atomic_and, false, {4, 2, 6, 0}},
      {tj::atomic_or, false, {13, 7, 6, 7}},  {tj::atomic_xor, false, {9, 5, 0, 7}},
      {tj::atomic_xchg, true, {5, 6, 6, 7}}};
  for (const tj::DType dtype :
       {tj::i16, tj::i32, tj::u32, tj::i64, tj::u64, tj::f16, tj::bf16, tj::f32, tj::f64}) {
    CAPTURE(dtype);
    const Numbers start = {12, 3, 6, 0};
    const auto applies = [&](const Case& one) { return one.takes_floats || dtype < tj::f16; };
    Numbers before, after;
    for (const Case& one : cases) {
      before.insert(before.end(), start.begin(), start.end());
      const Numbers& result = applies(one) ? one.expected : start;
      after.insert(after.end(), result.begin(), result.end());
    }
    const Tensor x = tensor(before, {7, 4}, dtype), old = tensor(before, {7, 4}, dtype);
    run(
        {1},
        [&](View x, View given, View old) {
          for (int i = 0; i < 7; ++i)
            if (applies(cases[i]))
              tj::scatter(old, {i, tj::arange(4)},
                          cases[i].atomic(x, {i, tj::arange(4)}, tj::load(given, {0}, {4}), {}));
        },
        x, tensor({5, 6, 6, 7}, dtype), old);
    CHECK_VALUES(x, after);
    CHECK_VALUES(old, before);
  }
}

TEST_CASE("min and max order negative numbers") {
  for (const tj::DType dtype : {tj::i32, tj::i64, tj::f32}) {
    const Tensor x = tensor({-2, -2}, dtype);
    run(
        {8},
        [](View x) {
          tj::atomic_min(x, {0}, -tj::bid(0));
          tj::atomic_max(x, {1}, tj::bid(0) - 6);
        },
        x);
    CHECK_VALUES(x, {-7, 1});
  }
}

TEST_CASE("compare and swap") {
  const Tensor x = tensor({1, 2, 1, 4}, tj::i32), old = poisoned({4}, tj::i32);
  run(
      {1},
      [](View x, View old) {
        tj::store(old, {0}, tj::atomic_cas(x, {tj::arange(4)}, 1, 9, {.mask = tj::arange(4) != 2}));
      },
      x, old);
  CHECK_VALUES(x, {9, 2, 1, 4});
  CHECK_VALUES(old, {1, 2, 0, 4});
}

TEST_CASE("a histogram, in every order and scope") {
  const Tensor values = random({3000}, tj::i32, -2, 12);
  Numbers expected(10);
  for (const int value : values.to_host<int>())
    if (value >= 0 && value < 10) ++expected[value];
  using enum tj::MemoryOrder;
  using enum tj::MemoryScope;
  for (const auto& options : {tj::AtomicOptions{{}, relaxed, device},
                              {{}, acquire, system},
                              {{}, release, device},
                              {{}, acq_rel, system}}) {
    const Tensor counts = Tensor::zeros(test::device(), {10}, tj::i32);
    run(
        {tj::cdiv(3000, 256)},
        [&](View values, View counts) {
          tj::atomic_add(counts, {tj::load(values, {tj::bid(0)}, {256}, {.padding = -1})}, 1,
                         options);
        },
        values, counts);
    CHECK_VALUES(counts, expected);
  }
}

TEST_CASE("a scalar atomic happens once a block, and all threads see its result") {
  constexpr int blocks = 2500;
  const Tensor counter = Tensor::zeros(device(), {1}, tj::i32),
               out = poisoned({blocks, 64}, tj::i32);
  run(
      {blocks},
      [](View counter, View out) {
        const Tile ticket = tj::atomic_add(counter, {0}, 1, {.order = tj::MemoryOrder::relaxed});
        tj::store(out, {ticket, 0}, tj::full({1, 64}, ticket, tj::i32));
      },
      counter, out);
  CHECK_VALUES(counter, {blocks});
  CHECK_VALUES(out, generate(blocks * 64L, [](int64_t i) { return i / 64; }));
}

TEST_CASE("a spin lock guards plain loads and stores") {
  const Tensor lock = Tensor::zeros(device(), {1}, tj::i32),
               total = Tensor::zeros(device(), {512}, tj::i32);
  run(
      {40},
      [](View lock, View total) {
        tj::while_loop(
            [&] {
              return tj::atomic_cas(lock, {0}, 0, 1, {.order = tj::MemoryOrder::acquire}) != 0;
            },
            [] {});
        tj::store(total, {0}, tj::load(total, {0}, {512}) + tj::arange(512));
        tj::atomic_xchg(lock, {0}, 0, {.order = tj::MemoryOrder::release});
      },
      lock, total);
  CHECK_VALUES(total, generate(512, [](int64_t i) { return 40 * i; }));
}

TEST_CASE("rows are added in vectors, whatever the type and the edges") {
  for (const tj::DType dtype : {tj::f16, tj::bf16, tj::f32, tj::i32})
    for (const int64_t width : {200, 202, 201}) {
      INFO(dtype, " ", width);
      const Tensor ids = random({20}, tj::i32, -1, 6), given = random({20, width}, tj::i8, -4, 4),
                   table = Tensor::zeros(device(), {6, width}, dtype),
                   total = Tensor::zeros(device(), {4, width}, dtype);
      run(
          {5},
          [](View ids, View given, View table, View total) {
            const Tile rows = tj::astype(tj::load(given, {tj::bid(0), 0}, {4, 256}), table.dtype());
            tj::atomic_add(table,
                           {tj::expand_dims(tj::load(ids, {tj::bid(0)}, {4}), 1), tj::arange(256)},
                           rows, {.order = tj::MemoryOrder::relaxed});
            tj::atomic_store_add(total, {0, 0}, rows);
          },
          ids, given, table, total);
      Numbers by_id(6 * width), by_place(4 * width);
      const Numbers id = numbers(ids), x = numbers(given);
      for (int64_t i = 0; i < 20 * width; ++i) {
        if (id[i / width] >= 0) by_id[int64_t(id[i / width]) * width + i % width] += x[i];
        by_place[i % (4 * width)] += x[i];
      }
      CHECK_VALUES(table, by_id);
      CHECK_VALUES(total, by_place);
    }
}

TEST_CASE("TMA adds a product's tiles, unless a fence must follow them") {
  const tj::Kernel kernel(
      "partial_products",
      [](View a, View b, View out, View done, bool signals) {
        const Tile i = tj::bid(0), j = tj::bid(1);
        for (const Tile k : tj::range(tj::bid(2), tj::num_tiles(a, 1, 64), tj::num_blocks(2)))
          tj::atomic_store_add(
              out, {i, j},
              tj::astype(tj::mma(tj::load(a, {i, k}, {64, 64}), tj::load(b, {k, j}, {64, 128})),
                         out.dtype()));
        if (signals) tj::atomic_add(done, {0}, 1);
      },
      {.keeps_tile = true});
  const Tensor a = tensor(numbers(random({100, 320}, tj::i8, -1, 2)), {100, 320}, tj::f16),
               b = tensor(numbers(random({320, 168}, tj::i8, -1, 2)), {320, 168}, tj::f16);
  for (const auto& [dtype, signals] :
       {std::pair(tj::f32, false), {tj::f16, false}, {tj::bf16, false}, {tj::f32, true}}) {
    const Tensor out = Tensor::zeros(device(), {100, 168}, dtype);
    const tj::Call call(kernel, {2, 2, 2}, a, b, out, Tensor::zeros(device(), {1}, tj::i32),
                        signals);
    call.launch(stream());
    CHECK_VALUES(out, product(a, b));
    CHECK(contains(call.compile("sm_90a").cuda(), "tma_add(") != signals);
  }
}

TEST_CASE("atomic stores and loads hand a tile from block to block") {
  for (const tj::DType dtype : {tj::bf16, tj::i32, tj::f64}) {
    const Tensor tickets = Tensor::zeros(device(), {1}, tj::i32),
                 turn = Tensor::zeros(device(), {1}, dtype),
                 total = Tensor::zeros(device(), {256}, tj::i32);
    run(
        {20},
        [](View tickets, View turn, View total) {
          const Tile own = tj::atomic_add(tickets, {0}, 1);
          tj::while_loop([&] { return tj::atomic_load(turn, {0}) != own; }, [] {});
          tj::store(total, {0}, tj::load(total, {0}, {256}) * 2 + own % 2);
          tj::atomic_store(turn, {0}, tj::astype(own + 1, turn.dtype()));
        },
        tickets, turn, total);
    CHECK_VALUES(turn, {20});
    CHECK_VALUES(total, Numbers(256, 0x55555));
  }
}

TEST_CASE("misused atomic loads and stores are refused") {
  const auto refusal = [](tj::DType dtype, auto body) {
    return error_of([&] { run({1}, body, poisoned({4}, dtype)); });
  };
  using enum tj::MemoryOrder;
  CHECK_CONTAINS(
      refusal(tj::i32, [](View x) { (void)tj::atomic_load(x, {0}, {.order = release}); }),
      "atomic_load cannot release");
  CHECK_CONTAINS(refusal(tj::i32, [](View x) { tj::atomic_store(x, {0}, 1, {.order = acquire}); }),
                 "atomic_store cannot acquire");
  CHECK_CONTAINS(refusal(tj::i8, [](View x) { tj::atomic_store_add(x, {0}, 1); }),
                 "atomic_store_add does not take i8");
}

} // namespace
