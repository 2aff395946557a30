// Habits from other tile languages, which must cost nothing and change no result.
#include "support/references.h"
#include "tilejit/call.h"

namespace {

using namespace test;

constexpr int tile_side = 32;

Tile tile_of_product(const View& a, const View& b, const Tile& i, const Tile& j) {
  Tile acc = tj::zeros({tile_side, tile_side}, tj::f32);
  for (const Tile k : tj::range(tj::num_tiles(a, 1, tile_side)))
    acc = tj::mma(tj::load(a, {i, k}, {tile_side, tile_side}),
                  tj::load(b, {k, j}, {tile_side, tile_side}), acc);
  return acc;
}

void as_taught(View a, View b, View c) {
  tj::store(c, {tj::bid(0), tj::bid(1)}, tile_of_product(a, b, tj::bid(0), tj::bid(1)));
}

void added_afterwards(View a, View b, View c) {
  const Tile i = tj::bid(0), j = tj::bid(1);
  Tile acc = tj::zeros({tile_side, tile_side}, tj::f32);
  for (const Tile k : tj::range(tj::num_tiles(a, 1, tile_side)))
    acc += tj::mma(tj::load(a, {i, k}, {tile_side, tile_side}),
                   tj::load(b, {k, j}, {tile_side, tile_side}));
  tj::store(c, {i, j}, acc);
}

void by_elements(View a, View b, View c) {
  const Tile row = tj::bid(0) * tile_side, column = tj::bid(1) * tile_side;
  Tile acc = tj::zeros({tile_side, tile_side}, tj::f32);
  for (const Tile k : tj::range(0, a.shape(1), tile_side))
    acc = tj::mma(tj::load_at(a, {row, k}, {tile_side, tile_side}),
                  tj::load_at(b, {k, column}, {tile_side, tile_side}), acc);
  tj::store_at(c, {row, column}, acc);
}

void with_masks(View a, View b, View c) {
  const Tile rows = tj::expand_dims(tj::bid(0) * tile_side + tj::arange(tile_side), 1),
             columns = tj::bid(1) * tile_side + tj::arange(tile_side);
  Tile acc = tj::zeros({tile_side, tile_side}, tj::f32);
  for (const Tile first : tj::range(0, a.shape(1), tile_side)) {
    const Tile k = first + tj::arange(tile_side), down = tj::expand_dims(k, 1);
    acc = tj::mma(tj::gather(a, {rows, k}, {.mask = k < a.shape(1) && rows >= 0}),
                  tj::gather(b, {down, columns}, {.mask = down < b.shape(0)}), acc);
  }
  tj::scatter(c, {rows, columns}, acc, {.mask = rows < c.shape(0) && columns < c.shape(1)});
}

void in_bands(View a, View b, View c) {
  const Tile band = 4 * tj::num_tiles(c, 1, tile_side), first = tj::bid(0) / band * 4,
             height = tj::minimum(tj::num_tiles(c, 0, tile_side) - first, 4),
             i = first + tj::bid(0) % band % height, j = tj::bid(0) % band / height;
  tj::store(c, {i, j}, tile_of_product(a, b, i, j));
}

using Spelling = void (*)(View, View, View);

tj::Call spelled(Spelling body, const Tensor& a, const Tensor& b, const Tensor& c) {
  const int64_t rows = tj::cdiv(c.shape(0), tile_side), columns = tj::cdiv(c.shape(1), tile_side);
  return {tj::Kernel("spelled", [=](View x, View y, View z) { body(x, y, z); }),
          body == in_bands ? tj::Grid(rows * columns) : tj::Grid(rows, columns), a, b, c};
}

Tensor large(tj::DType dtype = tj::f16) {
  return Tensor::empty(tj::Device::cpu(), {4096, 4096}, dtype);
}

std::string hopper_report(const tj::Call& call) { return call.compile("sm_90a").report().text(); }

bool has_new_tile(const tj::Call& call) {
  const std::string report = hopper_report(call);
  return contains(report, "along grid axis 0, not") && contains(report, "along grid axis 1, not");
}

TEST_CASE("each spelling of a product gets the same tile, ring and copies") {
  const Tensor a = matrix(200, 136, tj::f16), b = matrix(136, 152, tj::f16);
  const auto summary = [](Spelling body) {
    const tj::Report report =
        spelled(body, large(), large(), large(tj::f32)).compile("sm_90a").report();
    std::string text =
        fmt::format("{} {} {}", report.threads, report.elements_per_thread, report.shared_bytes);
    for (const tj::AccessReport& access : report.accesses) text += " " + access.path;
    return text;
  };
  for (const Spelling body : {added_afterwards, by_elements, with_masks, in_bands}) {
    const Tensor c = poisoned({200, 152});
    spelled(body, a, b, c).launch(stream());
    CHECK_VALUES(c, product(a, b), 1e-4);
    if (device() == tj::Device::cpu()) CHECK(summary(body) == summary(as_taught));
  }
}

TEST_CASE("a flat grid that misses tiles, or repeats them, is left as it is") {
  const tj::Kernel kernel("flat", [](View a, View b, View c, tj::Scalar<int> period) {
    const Tile block = tj::bid(0) % period, i = block / 3, j = block % 3;
    tj::atomic_store_add(c, {i, j}, tile_of_product(a, b, i, j));
  });
  const Tensor a = matrix(96, 64, tj::f16), b = matrix(64, 96, tj::f16);
  const Numbers once = product(a, b);
  for (const auto& sizes : {std::pair(9, 9), {6, 9}, {7, 9}, {9, 8}, {12, 9}}) {
    const int blocks = sizes.first, period = sizes.second;
    const Tensor c = Tensor::zeros(device(), {96, 96}, tj::f32);
    const tj::Call call(kernel, {blocks}, a, b, c, period);
    blocks == 6 ? call.capture(device()).launch(stream()) : call.launch(stream());
    CHECK_VALUES(c,
                 generate(c.size(),
                          [&](int64_t n) {
                            const int64_t tile = n / 96 / tile_side * 3 + n % 96 / tile_side;
                            return tile < period ? once[n] * double(tj::cdiv(blocks - tile, period))
                                                 : 0;
                          }),
                 1e-4);
    CHECK(contains(hopper_report(call), "the grid's axes are now") ==
          (blocks <= period && blocks % 3 == 0));
  }
}

TEST_CASE("blocks that return early write nothing under a new tile") {
  const tj::Kernel kernel("lower", [](View a, View b, View c, View rows) {
    const Tile i = tj::bid(0), j = tj::bid(1);
    tj::return_if(j > i);
    tj::return_if(i * tile_side >= tj::load(rows, {0}, {}));
    tj::store(c, {i, j}, tile_of_product(a, b, i, j));
  });
  const Tensor a = matrix(300, 72, tj::f16), b = matrix(72, 200, tj::f16),
               rows = tensor({230}, tj::i32);
  const Numbers all = product(a, b);
  for (const int place : {0, 7, 40}) {
    const Tensor c = poisoned({300, 200});
    tj::Call(kernel, {10, 7}, a, b, c, rows).with({.runner_up = place}).launch(stream());
    CHECK_VALUES(c,
                 generate(c.size(),
                          [&](int64_t n) {
                            const int64_t i = n / 200 / tile_side, j = n % 200 / tile_side;
                            return j <= i && i * tile_side < 230 ? all[n] : poison(tj::f32);
                          }),
                 1e-4);
  }
  CHECK(has_new_tile({kernel, {128, 128}, large(), large(), large(tj::f32), rows}));
}

TEST_CASE("totals by atomics count each element of the written tiles once") {
  const tj::Kernel kernel("totals", [](View a, View b, View rows, View all) {
    const Tile x = tile_of_product(a, b, tj::bid(0), tj::bid(1)) + 1;
    tj::atomic_store_add(rows, {tj::bid(0)}, tj::sum(x, 1));
    tj::atomic_add(all, {0}, tj::sum(x));
  });
  const auto whole = [](int64_t rows, int64_t columns) {
    return tensor(numbers(random({rows, columns}, tj::i8, -2, 3)), {rows, columns}, tj::f16);
  };
  const Tensor a = whole(150, 72), b = whole(72, 88);
  const Numbers products = product(a, b);
  Numbers by_rows(150, 3 * tile_side);
  double total = 5 * tile_side * 3 * tile_side;
  for (size_t n = 0; n < products.size(); ++n) by_rows[n / 88] += products[n], total += products[n];
  const auto zeros = [](int64_t size) { return Tensor::zeros(device(), {size}, tj::f32); };
  for (const int place : {0, 7, 40}) {
    const Tensor rows = zeros(150), all = zeros(1);
    tj::Call(kernel, {5, 3}, a, b, rows, all).with({.runner_up = place}).launch(stream());
    CHECK_VALUES(rows, by_rows);
    CHECK_VALUES(all, Numbers{total});
  }
  CHECK(has_new_tile({kernel, {128, 128}, large(), large(), zeros(4096), zeros(1)}));
}

TEST_CASE("a batch on the grid's first axis is walked last") {
  const tj::Kernel kernel("batched", [](View a, View b, View c) {
    const Tile n = tj::bid(0), i = tj::bid(1), j = tj::bid(2);
    Tile acc = tj::zeros({16, 16}, tj::f32);
    for (const Tile k : tj::range(tj::num_tiles(a, 2, 16)))
      acc = tj::mma(tj::load(a, {n, i, k}, {16, 16}), tj::load(b, {n, k, j}, {16, 16}), acc);
    tj::store(c, {n, i, j}, acc);
  });
  const Tensor a = random({3, 300, 40}, tj::f16), b = random({3, 40, 72}, tj::f16);
  for (const tj::KernelOptions& options :
       {tj::KernelOptions{}, {.keeps_tile = true}, {.runner_up = 11}}) {
    const Tensor c = poisoned({3, 300, 72});
    const tj::Call call = tj::Call(kernel, {3, 19, 5}, a, b, c).with(options);
    call.launch(stream());
    CHECK_VALUES(c, product(a, b), 1e-4);
    CHECK_CONTAINS(hopper_report(call), "along grid axis 1 first");
  }
}

TEST_CASE("a square tile's rows and columns are not tied by their one arange") {
  const tj::Kernel kernel("band", [](View a, View b, View c) {
    const Tile i = tj::bid(0), j = tj::bid(1), places = tj::arange(tile_side),
               distance = i * tile_side + tj::expand_dims(places, 1) - (j * tile_side + 3 + places);
    tj::store(c, {i, j}, tj::where(distance >= 0, tile_of_product(a, b, i, j), distance));
  });
  const Tensor a = matrix(200, 40, tj::f16), b = matrix(40, 152, tj::f16), c = poisoned({200, 152});
  kernel.launch(stream(), {7, 5}, a, b, c);
  const Numbers all = product(a, b);
  CHECK_VALUES(c,
               generate(c.size(),
                        [&](int64_t n) {
                          const int64_t distance = n / 152 - n % 152 - 3;
                          return distance >= 0 ? all[n] : double(distance);
                        }),
               1e-4);
  CHECK(has_new_tile({kernel, {128, 128}, large(), large(), large(tj::f32)}));
}

TEST_CASE("weights that are looked up in a codebook have their indices in the ring") {
  const tj::Kernel kernel("codebook", [](View a, View codes, View book, View c) {
    Tile acc = tj::zeros({16, 64}, tj::f32);
    for (const Tile k : tj::range(tj::num_tiles(a, 1, 64))) {
      const Tile index = tj::astype(tj::load(codes, {k, tj::bid(0)}, {64, 64}), tj::i32);
      acc = tj::mma(tj::load(a, {0, k}, {16, 64}), tj::gather(book, {index}), acc);
    }
    tj::store(c, {0, tj::bid(0)}, acc);
  });
  const Tensor a = matrix(16, 192, tj::f16), codes = random({192, 128}, tj::u8, 0, 16),
               book = random({16}, tj::f16), c = poisoned({16, 128});
  const tj::Call call(kernel, {2}, a, codes, book, c);
  call.launch(stream());
  Numbers weights = numbers(codes);
  const Numbers entries = numbers(book);
  for (double& weight : weights) weight = entries[static_cast<size_t>(weight)];
  CHECK_VALUES(c, product(a, tensor(weights, {192, 128})), 1e-4);
  CHECK_CONTAINS(hopper_report(call), "load of argument 1: TMA");
}

TEST_CASE("only a mask of the access's own bounds is dropped") {
  const Tensor x = counting({8, 8}), other = counting({5, 3}), out = poisoned({8, 8});
  run(
      {1},
      [](View x, View other, View out) {
        const Tile across = tj::arange(8), down = tj::expand_dims(across, 1);
        const Tile mask = across < x.shape(1) && down < other.shape(0) && across + 2 < x.shape(1) &&
                          down - 1 >= 0;
        tj::store(out, {0, 0}, tj::gather(x, {down, across}, {.mask = mask, .padding = -1}));
      },
      x, other, out);
  CHECK_VALUES(
      out, generate(64, [](int64_t n) { return n >= 8 && n < 40 && n % 8 < 6 ? double(n) : -1; }));
}

TEST_CASE("a loop that totals each trip's reduction reduces once") {
  const tj::Kernel kernel("totals", [](View x, View out, tj::Scalar<int> trips) {
    Tile total = 5, top = -7;
    for (const Tile k : tj::range(trips)) {
      const Tile piece = tj::load(x, {tj::bid(0), k}, {1000});
      total += tj::sum(piece);
      top = tj::maximum(tj::max(piece), top);
    }
    tj::store(out, {tj::bid(0), 0}, total);
    tj::store(out, {tj::bid(0), 1}, top);
  });
  const Tensor x = random({1, 3000}, tj::i32, -50, -3);
  const Numbers values = numbers(x);
  for (const int trips : {0, 1, 3}) {
    const Tensor out = poisoned({1, 2}, tj::i32);
    kernel.launch(stream(), {1}, x, out, trips);
    Numbers expected = {5, -7};
    for (int i = 0; i < trips * 1000; ++i)
      expected = {expected[0] + values[i], std::max(expected[1], values[i])};
    CHECK_VALUES(out, expected);
  }
  const std::string cuda =
      tj::Call(kernel, {100'000}, x, poisoned({1, 2}, tj::i32), 3).compile("sm_90a").cuda();
  CHECK(cuda.find("shuffle_xor(", cuda.find("__global__")) > cuda.rfind("load<"));
}

TEST_CASE("what packed blocks send to one place by atomics is combined first") {
  const tj::Kernel kernel("totals", [](View x, View all, View columns) {
    const Tile piece = tj::load(x, {tj::bid(0), 0}, {4, 12});
    tj::atomic_add(all, {0}, tj::sum(piece));
    tj::atomic_max(columns, {tj::arange(12)}, piece, {.mask = piece < 40 && tj::arange(12) != 5});
  });
  constexpr int blocks = 9001;
  const Tensor x = random({4 * blocks, 12}, tj::i32, -900, 90), all = tensor({7}, tj::i32),
               columns = tensor(Numbers(12, -1000), tj::i32);
  const tj::Call call(kernel, {blocks}, x, all, columns);
  call.launch(stream());
  Numbers total = {7}, tops(12, -1000);
  const Numbers values = numbers(x);
  for (size_t n = 0; n < values.size(); ++n) {
    total[0] += values[n];
    if (values[n] < 40 && n % 12 != 5) tops[n % 12] = std::max(tops[n % 12], values[n]);
  }
  CHECK_VALUES(all, total);
  CHECK_VALUES(columns, tops);
  CHECK_CONTAINS(hopper_report(call), "packed");
  for (const tj::AccessReport& access : call.compile("sm_90a").report().accesses)
    CHECK((access.kind != "atomic" || access.elements <= 16));
}

TEST_CASE("much arithmetic on a row gets more threads, and no local memory") {
  const tj::Kernel kernel("dropout", [](View x) {
    const Tile counter = tj::bid(0) * 1280 + tj::arange(1280),
               kept = tj::where(tj::random_uniform(3, counter) > 0.1,
                                tj::load(x, {tj::bid(0), 0}, {1280}) / 0.9, 0);
    tj::store(x, {tj::bid(0), 0}, kept * tj::rsqrt(tj::sum(tj::astype(kept, tj::f32))) > 0);
  });
  CHECK(tj::Call(kernel, {4096}, large()).compile("sm_90a").report().local_bytes == 0);
}

} // namespace
