// B = A·D for a diagonal D, divided among blocks in three ways. A taller share reads D less often,
// and makes fewer blocks. The kernels are in kernels/diagonal_scale.cpp.
#include "support/measure.h"

#include <chrono>

using namespace example;

namespace {

struct Decomposition {
  const char* name;
  int64_t rows; ///< that a block walks; 0 for a single tile

  kernels::Call operator()(const Tensors& t) const {
    return kernels::diagonal_scale(t[0], t[1], t[2], {32, 32}, rows);
  }
};

void print_table_row(const Decomposition& way, const Tensors& tensors) {
  const kernels::Call call = way(tensors).with({.regroup = false});
  const tj::Report report = call.compile(tensors[0].device().arch()).report();
  const int64_t blocks = call.grid().size[0] * call.grid().size[1],
                tiles = std::max<int64_t>(tj::cdiv(way.rows, 32), 1);
  const auto d = std::find_if(report.accesses.begin(), report.accesses.end(),
                              [](const auto& access) { return access.argument == 1; });
  fmt::print("{:13} {:>7} {:>9} {:>11} {:>10} {:>9} {:>8}\n", way.name, blocks,
             report.elements_per_thread * tiles, report.blocks_by_threads, report.blocks_by_shared,
             d->requests, d->requests * blocks);
}

/// Each stream scales half of the columns.
void run_on_two_streams(const Decomposition& way, const Tensors& t,
                        const std::function<double(int64_t)>& expected) {
  const tj::Device device = t[0].device();
  const int64_t columns = t[0].shape(1), middle = columns / 64 * 32;
  const auto part = [&](int64_t start, int64_t stop) {
    return way(
        {t[0].slice(1, start, stop), t[1].slice(0, start, stop), t[2].slice(1, start, stop)});
  };
  const kernels::Call left = part(0, middle), right = part(middle, columns);
  const tj::Stream first = device.new_stream(), second = device.new_stream();
  const auto launch_both = [&](int times) {
    for (int i = 0; i < times; ++i) {
      left.launch(first);
      right.launch(second);
    }
    device.synchronize();
  };
  check([&] { launch_both(1); }, t[2], expected, 0);
  std::optional<double> seconds;
  if (device.is_gpu()) {
    const auto start = std::chrono::steady_clock::now();
    launch_both(1000);
    seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / 1000;
  }
  fmt::print("{:26} {:36} {}\n", way.name, "two streams, with launch costs",
             speed(seconds, {bytes_of(t)}));
}

} // namespace

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Scales the columns of an f32 matrix, in three decompositions.");
    const int64_t rows = options.size("--rows", "rows of A", 1280, 1280),
                  columns = options.size("--columns", "columns of A", 320, 320);
    const int64_t walk = options.size(
        "-N", "rows that a wrapped line walks, rounded up to a multiple of 32", 128, 128);
    const bool two_streams =
        options.flag("--two-streams", "also run two kernels at once, each on half of the columns");
    options.finish();

    const Tensors tensors = {random({rows, columns}, tj::f32), random({columns}, tj::f32),
                             random({rows, columns}, tj::f32)};
    const Floats a = tensors[0].to_host<float>(), d = tensors[1].to_host<float>();
    const auto expected = [&](int64_t i) { return a[i] * d[i % columns]; };
    const Decomposition ways[] = {{"block", 0}, {"wrapped line", walk}, {"line", rows}};

    fmt::print("                       elements      blocks an SM, by   transactions for D\n"
               "decomposition  blocks  a thread     threads     shared   a block   a grid\n");
    for (const Decomposition& way : ways) print_table_row(way, tensors);
    fmt::print("Each warp asks for the block's 128 bytes of D once, and the L1 serves all but the "
               "first.\n\n");
    for (const Decomposition& way : ways) {
      run_both_ways(way.name, way, tensors, expected, 0, {bytes_of(tensors)});
      if (two_streams) run_on_two_streams(way, tensors, expected);
    }
  });
}
