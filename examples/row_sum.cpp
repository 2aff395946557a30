// Sums the rows of an f16 matrix. The grid runs over M, so M is the parallelism that the program
// states, and K is the load on each block. The kernel is in kernels/sums.cpp.
#include "support/measure.h"

using namespace example;

namespace {

void run(int64_t m, int64_t k, int tile_k) {
  const Tensors tensors = {random({m, k}, tj::f16), random({m}, tj::f16)};
  const Floats x = tensors[0].to_host<float>();
  for (const bool regroup : {false, true}) {
    const MakeCall make = [&](const Tensors& t) {
      return kernels::row_sum(t[0], t[1], tile_k).with({.regroup = regroup});
    };
    check(
        make, tensors,
        [&](int64_t row) { return std::accumulate(&x[row * k], &x[row * k] + k, 0.0); }, 2e-3);
    fmt::print("{:>8} blocks of {:>8} elements  {:16} {}\n", m, k,
               regroup ? "regrouped" : "one row a block",
               speed(time(make, tensors), {bytes_of(tensors)}));
  }
}

} // namespace

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Sums the rows of an f16 (M, K) matrix, a row a block.");
    const int64_t m = options.size("-M", "rows", 8192, 64),
                  k = options.size("-K", "columns", 8192, 500);
    const tj::Shape tile =
        options.sizes("--tile", "columns a step (default: the library's choice)", {}, {});
    const bool sweeps = options.flag("--sweep", "trade rows for columns, keeping M * K");
    options.finish();

    const int tile_k = tile.empty() ? 0 : static_cast<int>(tile[0]);
    if (!sweeps) return run(m, k, tile_k);
    for (int64_t rows = 1; rows == 1 || rows * 16 <= m * k; rows *= 16)
      run(rows, m * k / rows, tile_k);
  });
}
