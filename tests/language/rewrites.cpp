// Programs that the compiler rewrites for speed. Each must say that it did, and still be right.
#include "support/references.h"

#include <cmath>
#include <numeric>

namespace {

using namespace test;

std::string report_of(const tj::Call& call) { return call.compile("sm_90a").report().text(); }

TEST_CASE("small blocks are packed although their slices, trip counts and branches differ") {
  const tj::Kernel kernel("segments", [](View starts, View x, View sums, View marks, int axis) {
    const Tile b = tj::bid(0);
    const auto own = [&](const View& view) {
      return view.slice(axis, tj::load(starts, {b}, {}), tj::load(starts, {b + 1}, {}));
    };
    tj::return_if(b % 7 == 3);
    const tj::Shape shape = axis ? tj::Shape{2, 3} : tj::Shape{3, 2};
    Tile total = tj::zeros(shape, tj::i32), trips = 0;
    for (const Tile j : tj::range(tj::num_tiles(own(x), axis, 3))) {
      // It starts one element before the slice, and so pads at both ends.
      const Tile at = 3 * j - 1;
      total += tj::load_at(own(x), {axis ? 0 : at, axis ? at : 0}, shape, {.padding = 1});
      tj::store(own(marks), {axis ? 0 : j, axis ? j : 0}, tj::full(shape, j, tj::i32));
      tj::assert_(3 * j < own(x).shape(axis), "a trip too many");
      for (const Tile k : tj::range(2)) trips += k;
    }
    tj::if_else(
        trips > 1, [&] { total += trips; }, [&] { tj::atomic_add(sums, {tj::num_blocks(0)}, 1); });
    tj::store(sums, {b}, tj::sum(total));
  });
  constexpr int blocks = 33'001;
  Numbers starts = numbers(random({blocks + 1}, tj::i32, 0, 9));
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const int64_t length = int64_t(starts.back()) - 10;
  const Tensor x = random({length, 2}, tj::i32, -50, 50);
  const Numbers values = numbers(x);
  Numbers sums(blocks + 1, 0), marks(2 * length, 0);
  for (int b = 0; b < blocks; ++b) {
    if (b % 7 == 3) continue;
    const auto first = std::min(int64_t(starts[b]), length),
               count = std::min(int64_t(starts[b + 1]), length) - first, trips = tj::cdiv(count, 3);
    for (int64_t i = -2; i < 6 * trips - 2; ++i)
      sums[b] += i < 0 || i >= 2 * count ? 1 : values[2 * first + i];
    for (int64_t i = 0; i < 2 * count; ++i) marks[2 * first + i] = double(int64_t{i / 6});
    trips > 1 ? sums[b] += 6.0 * double(trips) : ++sums.back();
  }
  const Tensor by_columns = poisoned({2, length}, tj::i32);
  by_columns.copy_from(x.permute({1, 0}), stream());
  for (const int axis : {0, 1}) {
    const Tensor out = Tensor::zeros(device(), {blocks + 1}, tj::i32),
                 marked = Tensor::zeros(device(), {length, 2}, tj::i32);
    const tj::Call call(kernel, {blocks}, tensor(starts, {blocks + 1}, tj::i32),
                        axis ? by_columns : x, out, axis ? marked.permute({1, 0}) : marked, axis);
    call.launch(stream());
    CHECK_VALUES(out, sums);
    CHECK_VALUES(marked, marks);
    CHECK_CONTAINS(report_of(call), "with masks where they differ");
  }
}

TEST_CASE("short rows of odd length are moved as one run") {
  const tj::Kernel kernel("centre", [](View x, View out, int rows, int width) {
    const Tile tile =
        tj::astype(tj::load(x, {tj::bid(0), 0}, {rows, width}, {.padding = 1}), tj::f32);
    tj::store(out, {tj::bid(0), 0}, tj::astype(tile + tj::sum(tile, 1, keep), out.dtype()));
  });
  // The tile is as wide as a row, wider or narrower. The last block has a few rows.
  for (const auto& [dtype, columns, rows, width] : {std::tuple(tj::f16, 17, 128, 17),
                                                    {tj::f16, 19, 64, 32},
                                                    {tj::f16, 33, 96, 20},
                                                    {tj::u8, 3, 256, 3},
                                                    {tj::f32, 5, 33, 8}})
    for (const bool is_in_place : {false, true}) {
      const int64_t height = 2 * rows + 5, n = columns, w = width;
      const Numbers values = generate(height * n, [](int64_t i) { return double(i * 7 % 11); });
      const Tensor x = tensor(values, {height, n}, dtype),
                   out = is_in_place ? x : poisoned({height, n}, dtype);
      const tj::Call call(kernel.with({.regroup = false}), {3}, x, out, rows, width);
      call.launch(stream());
      const double untouched = poison(dtype);
      CHECK_VALUES(out, generate(height * n, [&](int64_t i) {
                     const auto row = values.begin() + i / n * n;
                     if (i % n >= w) return is_in_place ? values[i] : untouched;
                     return std::accumulate(row, row + std::min(n, w),
                                            values[i] + double(std::max<int64_t>(w - n, 0)));
                   }));
      CHECK_CONTAINS(report_of(call), "moved as one run");
    }
}

TEST_CASE("so are short rows of packed blocks, as far as the grid goes") {
  constexpr int64_t height = 40'000, blocks = height - 7;
  const Numbers values = generate(height * 3, [](int64_t i) { return double(i % 13); });
  const Tensor out = poisoned({height, 3}, tj::f16);
  const tj::Kernel kernel("double", [](View x, View out) {
    tj::store(out, {tj::bid(0), 0}, 2 * tj::load(x, {tj::bid(0), 0}, {1, 3}));
  });
  const tj::Call call(kernel, {blocks}, tensor(values, {height, 3}, tj::f16), out);
  call.launch(stream());
  CHECK_VALUES(out, generate(height * 3, [&](int64_t i) {
                 return i < 3 * blocks ? 2 * values[i] : poison(tj::f16);
               }));
  CHECK(call.compile("sm_90a").report().exchanges.size() == 2);
}

/// Attention with one head, as the paper has it.
void attend(View q, View k, View v, View out, tj::Scalar<float> scale, bool causal) {
  const Tile i = tj::bid(0), query = tj::load(q, {i, 0}, {64, 16});
  Tile top = tj::full({64, 1}, -INFINITY, tj::f32), total = tj::zeros({64, 1}, tj::f32),
       acc = tj::zeros({64, 16}, tj::f32);
  for (const Tile j : tj::range(causal ? 2 * (i + 1) : tj::num_tiles(k, 0, 32))) {
    const Tile key = j * 32 + tj::arange(32), own = i * 64 + tj::expand_dims(tj::arange(64), 1);
    const Tile scores =
        tj::where(causal ? key <= own : key < k.shape(0),
                  tj::mma(query, tj::transpose(tj::load(k, {j, 0}, {32, 16}))) * scale, -INFINITY);
    const Tile next = tj::maximum(top, tj::max(scores, 1, keep)), weights = tj::exp(scores - next),
               decay = tj::exp(top - next);
    total = total * decay + tj::sum(weights, 1, keep);
    acc = tj::mma(tj::astype(weights, tj::f16), tj::load(v, {j, 0}, {32, 16}), acc * decay);
    top = next;
  }
  tj::store(out, {i, 0}, acc / total);
}

TEST_CASE("a mask is applied only where it may hide something, and scales of any sign fold") {
  constexpr int64_t length = 150;
  const Tensor q = random({length, 16}, tj::f16), k = random({length, 16}, tj::f16),
               v = random({length, 16}, tj::f16);
  const Numbers scores = product(q, k.permute({1, 0})), values = numbers(v);
  for (const bool causal : {false, true})
    for (const auto& [fast_math, signed_scale] :
         {std::pair(false, 0.7), {true, 0.7}, {true, -1.3}, {true, 0}}) {
      const double scale = signed_scale;
      const Tensor out = poisoned({length, 16});
      const tj::Call call(
          tj::Kernel("attend", attend, {.fast_math = fast_math, .keeps_tile = true}), {3}, q, k, v,
          out, scale, causal);
      call.launch(stream());
      CHECK_VALUES(out,
                   generate(length * 16,
                            [&](int64_t n) {
                              double total = 0, sum = 0;
                              for (int64_t j = 0; j < (causal ? n / 16 + 1 : length); ++j) {
                                const double weight = std::exp(scale * scores[n / 16 * length + j]);
                                total += weight;
                                sum += weight * values[j * 16 + n % 16];
                              }
                              return sum / total;
                            }),
                   2e-3);
      CHECK_CONTAINS(report_of(call), "only on trips where it may hide something");
      CHECK(contains(report_of(call), "long and short ones in turn") == causal);
    }
}

TEST_CASE("a misaligned operand that is read many times is copied first") {
  const tj::Kernel kernel("product", [](View a, View b, View c) {
    Tile acc = tj::zeros({64, 64}, tj::f32);
    for (const Tile k : tj::range(tj::num_tiles(a, 1, 64)))
      acc = tj::mma(tj::load(a, {tj::bid(0), k}, {64, 64}), tj::load(b, {k, tj::bid(1)}, {64, 64}),
                    acc);
    tj::store(c, {tj::bid(0), tj::bid(1)}, acc);
  });
  const Tensor a = random({256, 513}, tj::f16), b = matrix(513, 256, tj::f16);
  const Numbers expected = product(a, b);
  for (const bool is_captured : {false, true}) {
    const Tensor c = poisoned({256, 256});
    const tj::Call call(kernel, {4, 4}, a, b, c);
    if (is_captured)
      call.capture(device()).launch(stream());
    else
      call.launch(stream());
    CHECK_VALUES(c, expected, 1e-4);
    CHECK(call.compile("sm_90a").report().earlier.size() == 1);
  }
}

TEST_CASE("a long row that is changed in place is split over a cluster, or else walked in chunks") {
  constexpr int64_t width = 40'000;
  const tj::Kernel kernel("shift", [](View x, View picks) {
    const Tile row = tj::load(x, {tj::bid(0), 0}, {1, width}, {.padding = -INFINITY}),
               picked = tj::load(x, {tj::bid(0), tj::load(picks, {tj::bid(0)}, {})}, {});
    tj::store(x, {tj::bid(0), 0}, row - tj::max(row) + picked);
  });
  const Numbers values = generate(2 * width, [](int64_t i) { return double(i * 31 % 97); }),
                picks = {39'999, 3};
  for (const int max_sm : {0, 80}) {
    const Tensor x = tensor(values, {2, width});
    const tj::Call call(kernel.with({.max_sm = max_sm}), {2}, x, tensor(picks, tj::i32));
    call.launch(stream());
    CHECK_VALUES(x, generate(2 * width, [&](int64_t i) {
                   return values[i] - 96 + values[i / width * width + int64_t(picks[i / width])];
                 }));
    CHECK_CONTAINS(report_of(call), max_sm ? "chunks" : "cluster");
  }
}

TEST_CASE("chunks keep the order of a store and a later sum, and find an argmax") {
  constexpr int64_t width = 33'000;
  const tj::Kernel kernel("twice",
                          [](View x, View place, View total, bool reloads) {
                            const Tile row = 2 * tj::load(x, {0}, {width});
                            tj::store(x, {0}, row);
                            Tile count = 0;
                            for (const Tile least : tj::range(3))
                              count += tj::sum(tj::astype(row > least, tj::i32));
                            tj::store(place, {0}, tj::argmax(row));
                            tj::store(total, {0},
                                      count + tj::sum(reloads ? tj::load(x, {0}, {width}) : row));
                          },
                          {.max_sm = 80});
  Numbers values(width, 1);
  values[20'000] = values[30'000] = 5;
  for (const bool reloads : {false, true}) {
    const Tensor place = poisoned({1}, tj::i32), total = poisoned({1}, tj::i32);
    const tj::Call call(kernel, {1}, tensor(values, tj::i32), place, total, reloads);
    call.launch(stream());
    CHECK_VALUES(place, Numbers{20'000});
    CHECK_VALUES(total, Numbers{2 * width + 2 + 2 * (width + 8)});
    CHECK(contains(report_of(call), "chunks") == !reloads);
  }
}

TEST_CASE("a long row's maximum and sum cross the cluster together, whatever its parts hold") {
  constexpr int64_t width = 50257;
  const tj::Kernel kernel("softmax",
                          [](View x, View out) {
                            const Tile row = tj::load(x, {tj::bid(0), 0}, {1, width}),
                                       powers = tj::exp(row - tj::max(row));
                            tj::store(out, {tj::bid(0), 0}, powers / tj::sum(powers));
                          },
                          {.fast_math = true});
  // Rows that rise, that are masked but for their end, that are far from 0, and that are all
  // masked.
  Numbers values = numbers(random({4, width}));
  for (int64_t i = 0; i < width; ++i) {
    values[i] += static_cast<double>(i) / 256;
    if (i < width - 100) values[width + i] = -INFINITY;
    values[2 * width + i] -= 1e4;
    values[3 * width + i] = -INFINITY;
  }
  const Tensor x = tensor(values, {4, width}), out = poisoned({4, width});
  kernel.launch(stream(), {4}, x, out);

  Numbers expected = numbers(x);
  for (auto row = expected.begin(); row != expected.end(); row += width) {
    const double top = *std::max_element(row, row + width);
    std::for_each(row, row + width, [&](double& y) { y = std::exp(y - top); });
    const double total = std::accumulate(row, row + width, 0.0);
    std::for_each(row, row + width, [&](double& y) { y /= total; });
  }
  CHECK_VALUES(out, expected, 2e-5);
  CHECK_CONTAINS(kernel.compile("sm_90a", x, out).report().text(), "together with the sum");
}

TEST_CASE("a gather that slides along with the loop stays inside its tensor") {
  const tj::Kernel kernel("slide", [](View x, View places, View out) {
    const Tile starts = tj::load(places, {0}, {256});
    Tile total = tj::zeros({256}, tj::f32);
    for (const Tile step : tj::range(x.shape(0) / 100))
      total += tj::gather(x, tj::reshape(tj::reshape(starts, {16, 16}) + step * 40, {256}) - 100);
    tj::store(out, {0}, total);
  });
  const Tensor x = random({700}), places = random({256}, tj::i32, -200, 900), out = poisoned({256});
  kernel.launch(stream(), {1}, x, places, out);
  const Numbers values = numbers(x), starts = numbers(places);
  CHECK_VALUES(out,
               generate(256,
                        [&](int64_t i) {
                          double total = 0;
                          for (int step = 0; step < 7; ++step)
                            if (const int at = static_cast<int>(starts[i]) + step * 40 - 100;
                                at >= 0 && at < 700)
                              total += values[at];
                          return total;
                        }),
               1e-5);
}

TEST_CASE("a stencil fetches once what its loads have in common, and pads each as it asks") {
  struct Tap {
    int y, x, padding;
  };
  // The widest load comes last, and one has a padding of its own.
  static constexpr Tap taps[] = {{0, -1, 0}, {0, 1, 0}, {4, -3, 0},
                                 {0, 2, 5},  {4, 0, 0}, {0, 0, 0}};
  const tj::Kernel kernel("stencil", [](View u, View out, int width) {
    Tile total = tj::zeros({8, width}, tj::f32);
    for (const Tap& tap : taps)
      total = 2 * total + tj::load_at(u, {tj::bid(1) * 8 + tap.y, tj::bid(0) * width + tap.x},
                                      {8, width}, {.padding = tap.padding});
    tj::store(out, {tj::bid(1), tj::bid(0)}, total);
  });
  for (const auto& [dtype, width] : {std::pair(tj::f32, 128), {tj::f16, 96}}) {
    const int64_t rows = 19, columns = 2 * width - 8;
    const Numbers x = numbers(random({rows, columns}, tj::i32, -9, 9));
    const Tensor out = poisoned({rows, columns});
    const tj::Call call(kernel, {2, 3}, tensor(x, {rows, columns}, dtype), out, width);
    call.launch(stream());
    CHECK_CONTAINS(report_of(call), "elements from other loads");
    CHECK_VALUES(out, generate(rows * columns, [&](int64_t i) {
                   double total = 0;
                   for (const Tap& tap : taps) {
                     const int64_t row = i / columns + tap.y, column = i % columns + tap.x;
                     const bool is_inside = row < rows && column >= 0 && column < columns;
                     total = 2 * total + (is_inside ? x[row * columns + column] : tap.padding);
                   }
                   return total;
                 }));
  }
}

TEST_CASE("a filter's loop keeps the layout of its misaligned loads") {
  const tj::Kernel kernel("filter", [](View x, View out, tj::Scalar<int> taps) {
    Tile total = tj::zeros({1024}, tj::f32);
    for (const Tile tap : tj::range(taps))
      total += tj::load_at(x, {tj::bid(0) * 1024 + tap}, {1024});
    tj::store(out, {tj::bid(0)}, tj::astype(total, tj::f16));
  });
  const tj::Report report =
      tj::Call(kernel, {256}, blank({1 << 18}), blank({1 << 18}), 31).compile("sm_90a").report();
  CHECK_MESSAGE(report.conversions.empty(), report.text());
}

TEST_CASE("a thread takes neighbouring rows where a filter runs down the columns") {
  const tj::Kernel kernel(
      "filter",
      [](View u, View out) {
        Tile total = tj::zeros({16, 128}, tj::f32);
        for (int y = -2; y <= 0; ++y)
          total = 2 * total + tj::load_at(u, {tj::bid(1) * 16 + y, tj::bid(0) * 128}, {16, 128});
        tj::store(out, {tj::bid(1), tj::bid(0)}, total);
      },
      {.regroup = false});
  const int64_t rows = 37, columns = 248;
  const Numbers x = numbers(random({rows, columns}, tj::i32, -9, 9));
  const Tensor out = poisoned({rows, columns});
  const tj::Call call(kernel, {2, 3}, tensor(x, {rows, columns}), out);
  call.launch(stream());
  CHECK_CONTAINS(report_of(call), "elements from other loads");
  CHECK_VALUES(out, generate(rows * columns, [&](int64_t i) {
                 const auto above = [&](int y) { return i < y * columns ? 0 : x[i - y * columns]; };
                 return 4 * above(2) + 2 * above(1) + above(0);
               }));
}

TEST_CASE("one element of each row comes from its lane, and fast sums fuse their products") {
  const tj::Kernel kernel(
      "rows",
      [](View x, View out) {
        const Tile tile = tj::load(x, {0, 0}, {16, 64}), place = tj::arange(64);
        tj::store(out, {0, 0}, tj::reshape(tj::extract(tile, {0, 43}, {16, 1}), {1, 16}));
        tj::store(out, {1, 0}, tj::sum(tj::where(place == 21, tile, 0), 1));
        tj::store(out, {2, 0}, tj::sum(tj::where(place == 64 + 21, tile, 0), 1));
        tj::store(out, {3, 0}, tj::sum(tile * tile, 1));
      },
      {.fast_math = true});
  Numbers x = numbers(random({16, 64}, tj::i32, -9, 9));
  x[21] = x[43] = -0.0;
  const Tensor out = poisoned({4, 16});
  const tj::Call call(kernel, {1}, tensor(x, {16, 64}), out);
  call.launch(stream());
  CHECK_VALUES(out, generate(4 * 16, [&](int64_t i) {
                 const auto row = x.begin() + i % 16 * 64;
                 return std::array{row[43], row[21], 0.0,
                                   std::inner_product(row, row + 64, row, 0.0)}[i / 16];
               }));
  CHECK((std::signbit(numbers(out)[0]) && !std::signbit(numbers(out)[16])));
  const std::string cuda = call.compile("sm_90a").cuda();
  CHECK_CONTAINS(cuda, "(shuffle(v");
  CHECK_CONTAINS(cuda, "fmaf(");
}

} // namespace
