// An extreme and its position are one reduction, whether by argmin or by a second pass.
#include "support/references.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace {

using namespace test;

bool is_fused(const tj::Call& call) { return contains(call.compile("sm_90a").cuda(), "i32 lost;"); }

struct Search {
  tj::DType dtype;
  int64_t rows, columns;
  std::vector<int> axes;
  tj::KernelOptions options = {};
};

/// One tile for each way to go wrong: many ties, few ties, some NaN, and nothing but a value that
/// the compiler might pad with.
Numbers awkward_tiles(const Search& search) {
  const bool floats = search.dtype == tj::f32 || search.dtype == tj::f64 || search.dtype == tj::f16;
  const double least = floats ? -INFINITY : -128, most = floats ? INFINITY : 127,
               nan = floats ? NAN : 0;
  const int64_t size = search.rows * search.columns;
  std::mt19937 dice(size);
  const auto rarely = [&](double rare, double usual) {
    return dice() % std::max<int64_t>(size / 8, 2) ? usual : rare;
  };
  return generate(8 * size, [&](int64_t i) {
    const double some = static_cast<double>(dice() % 200) - 100;
    const double kinds[] = {std::fmod(some, 2),
                            rarely(some < 0 ? least : most, some),
                            rarely(nan, some),
                            rarely(some < 0 ? least : most, nan),
                            some,
                            least,
                            most,
                            nan};
    return kinds[i / size];
  });
}

/// The extremes of eight tiles, and the first position of each.
std::pair<Numbers, Numbers> searched(const Numbers& values, const Search& search, bool largest,
                                     bool propagate_nan) {
  const bool down = search.axes.front() == 0, across = search.axes.back() == 1;
  const int64_t rows = down ? 1 : search.rows, columns = across ? 1 : search.columns;
  Numbers best(8 * rows * columns), first(best.size()), seen(best.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t row = i / search.columns,
                  at = (row / search.rows * rows + row % rows) * columns + i % columns;
    const double x = values[i];
    const bool wins = std::isnan(x) == std::isnan(best[at])
                          ? (largest ? x > best[at] : x < best[at])
                          : std::isnan(x) == propagate_nan;
    if (wins || seen[at] == 0) best[at] = x, first[at] = seen[at];
    ++seen[at];
  }
  return {best, first};
}

TEST_CASE("an extreme and its position agree with a plain loop, wherever the elements lie") {
  int variant = 0;
  for (const Search& search : {Search{tj::f32, 3, 5, {1}},
                               {tj::f32, 3, 5, {0, 1}},
                               {tj::i8, 5, 11, {0, 1}},
                               {tj::f32, 64, 128, {1}},
                               {tj::f64, 100, 24, {0}},
                               {tj::f16, 2, 3000, {1}},
                               {tj::i8, 96, 40, {0}, {.regroup = false}},
                               {tj::f32, 1, 50257, {1}},
                               {tj::f32, 3, 20000, {0, 1}, {.max_sm = 80}}}) {
    const Numbers values = awkward_tiles(search);
    const Tensor x = tensor(values, {8 * search.rows, search.columns}, search.dtype);
    const tj::Shape shape = {search.axes.front() == 0 ? 8 : 8 * search.rows,
                             search.axes.back() == 1 ? 1 : search.columns};
    const bool largest = ++variant % 2;
    for (const bool propagate_nan : {false, true}) {
      INFO(search.rows, "x", search.columns, " propagate_nan ", propagate_nan);
      const tj::Kernel kernel(
          "search",
          [&](View x, View best, View first) {
            const Tile t = tj::load(x, {tj::bid(0), 0}, {search.rows, search.columns});
            const tj::ReduceOptions how = {.keepdims = true, .propagate_nan = propagate_nan};
            const tj::Axes axes = search.axes;
            tj::store(first, {tj::bid(0), 0},
                      largest ? tj::argmax(t, axes, how) : tj::argmin(t, axes, how));
            tj::store(best, {tj::bid(0), 0},
                      largest ? tj::max(t, axes, how) : tj::min(t, axes, how));
          },
          search.options);
      const Tensor best = poisoned(shape, search.dtype), first = poisoned(shape, tj::i32);
      const tj::Call call(kernel, {8}, x, best, first);
      call.launch(stream());
      const auto expected = searched(values, search, largest, propagate_nan);
      CHECK_VALUES(best, expected.first);
      CHECK_VALUES(first, expected.second);
      CHECK(is_fused(call));
    }
  }
}

TEST_CASE("the least of a product's rows and columns is found in the accumulator") {
  const auto whole_numbers = [](const tj::Shape& shape) {
    return tensor(numbers(random(shape, tj::i32, -2, 3)), shape, tj::f16);
  };
  const Tensor a = whole_numbers({8 * 128, 32}), b = whole_numbers({32, 96});
  for (const int axis : {0, 1}) {
    const tj::Kernel kernel("nearest", [&](View a, View b, View best, View first) {
      const Tile c =
          tj::mma(tj::load(a, {tj::bid(0), 0}, {128, 32}), tj::load(b, {0, 0}, {32, 96}));
      tj::store(best, {tj::bid(0), 0}, tj::min(c, axis, keep));
      tj::store(first, {tj::bid(0), 0}, tj::argmin(c, axis, keep));
    });
    const tj::Shape shape = axis ? tj::Shape{8 * 128, 1} : tj::Shape{8, 96};
    const Tensor best = poisoned(shape), first = poisoned(shape, tj::i32);
    const tj::Call call(kernel, {8}, a, b, best, first);
    call.launch(stream());
    const auto expected = searched(product(a, b), {tj::f32, 128, 96, {axis}}, false, false);
    CHECK_VALUES(best, expected.first);
    CHECK_VALUES(first, expected.second);
    CHECK(is_fused(call));
  }
}

TEST_CASE("a position adds no barrier to its extreme, and does not hold the tile") {
  const tj::Kernel kernel("row", [](View x, View best, View first, int width, bool finds) {
    const Tile row = tj::load(x, {tj::bid(0), 0}, {1, width});
    tj::store(best, {tj::bid(0)}, tj::max(row, 1));
    if (finds) tj::store(first, {tj::bid(0)}, tj::argmax(row, 1));
  });
  const auto barriers = [](const tj::CompiledKernel& built) {
    const std::string ptx = built.ptx();
    return llvm::StringRef(ptx).count("bar.sync") + llvm::StringRef(ptx).count("barrier.");
  };
  for (const int width : {4096, 1 << 18}) {
    const auto built = [&](bool finds) {
      return kernel.compile("sm_90a", blank({8, width}, tj::f32), blank({8}, tj::f32),
                            blank({8}, tj::i32), width, finds);
    };
    CHECK(barriers(built(false)) > 0);
    CHECK(barriers(built(true)) == barriers(built(false)));
    CHECK(built(true).report().registers < 64);
  }
}

TEST_CASE("a second pass by hand is fused only where that changes nothing") {
  constexpr int64_t width = 200;
  enum Spelling { usual, small_filler, other_tile, backwards };
  const tj::Kernel kernel("by_hand", [](View x, View y, View out, int spelling) {
    const Tile t = tj::load(x, {0, 0}, {16, width}), positions = tj::arange(width),
               sought = spelling == other_tile ? tj::load(y, {0, 0}, {16, width}) : t;
    tj::store(out, {0},
              tj::min(tj::where(tj::min(t, 1, keep) == sought,
                                spelling == backwards ? width - 1 - positions : positions,
                                spelling == small_filler ? 20 : width),
                      1));
  });
  Numbers xs = numbers(random({16, width}, tj::i32, 0, 60));
  std::fill_n(xs.begin(), width, NAN);
  const Numbers ys = numbers(random({16, width}, tj::i32, 0, 60));
  for (const Spelling spelling : {usual, small_filler, other_tile, backwards}) {
    CAPTURE(spelling);
    const Tensor out = poisoned({16}, tj::i32);
    const tj::Call call(kernel, {1}, tensor(xs, {16, width}), tensor(ys, {16, width}), out,
                        int{spelling});
    call.launch(stream());
    CHECK_VALUES(out, generate(16, [&](int64_t row) {
                   const auto start = xs.begin() + row * width;
                   const double least = *std::min_element(start, start + width);
                   int64_t found = spelling == small_filler ? 20 : width;
                   for (int64_t i = 0; i < width; ++i)
                     if ((spelling == other_tile ? ys : xs)[row * width + i] == least)
                       found = std::min(found, spelling == backwards ? width - 1 - i : i);
                   return found;
                 }));
    CHECK(is_fused(call) == (spelling == usual));
  }
}

} // namespace
