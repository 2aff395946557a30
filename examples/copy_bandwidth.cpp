// Copies an f16 (M, N) matrix in tiles of its full width, and measures 2 M N sizeof(f16) / time.
// Run it with CUDA_TILE_LOGS=CUTILEIR to see the hints; docs/hints.md walks through them.
// The kernel is in kernels/copy.cpp.
#include "support/measure.h"
#include "support/plot.h"

#include <fstream>

using namespace example;

namespace {

void save(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text).flush()) throw std::runtime_error("cannot write " + path);
  fmt::print("wrote {}\n", path);
}

} // namespace

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Measures the bandwidth of an f16 copy in (tile_M, N) tiles.");
    const int64_t m = options.size("-M", "rows", 2048, 128),
                  tile_m = options.size("--tile-m", "rows a tile", 64, 64);
    const tj::Shape widths = options.sizes(
        "-N", "columns", {16, 32, 48, 64, 80, 96, 112, 128, 256, 512, 1024, 2048}, {16, 48, 128});
    const std::string stem =
        options.text("--out", "write TEXT.csv, and with a GPU TEXT.svg", "copy_bandwidth");
    options.finish();

    const std::pair<const char*, tj::KernelOptions> ways[] = {
        {"regrouped", {}},
        {"one tile a block", {.regroup = false}},
        {"no hints", {.hints = false}}};
    std::string csv = "M,N,tile_M,tile_N,variant,microseconds,GB/s\n";
    std::vector<std::string> labels;
    std::vector<Series> lines(std::size(ways));
    for (const int64_t n : widths) {
      const Tensors tensors = {random({m, n}, tj::f16), random({m, n}, tj::f16)};
      const Floats x = tensors[0].to_host<float>();
      labels.push_back(std::to_string(n));
      for (size_t way = 0; way < lines.size(); ++way) {
        const MakeCall make = [&](const Tensors& t) {
          return kernels::copy(t[0], t[1], {tile_m, n}).with(ways[way].second);
        };
        check(
            make, tensors, [&](int64_t i) { return x[i]; }, 0);
        const std::optional<double> seconds = time(make, tensors);
        fmt::print("N = {:<5} {:17} {}\n", n, ways[way].first, speed(seconds, {bytes_of(tensors)}));
        lines[way].name = ways[way].first;
        lines[way].values.push_back(seconds ? bytes_of(tensors) / *seconds / 1e9 : 0);
        csv += fmt::format(
            "{},{},{},{},{},{}\n", m, n, tile_m, n, ways[way].first,
            seconds ? fmt::format("{:.3f},{:.1f}", *seconds * 1e6, lines[way].values.back()) : ",");
      }
    }
    save(stem + ".csv", csv);
    if (tj::Device::best().is_gpu())
      save(stem + ".svg",
           line_chart(fmt::format("GB/s of an f16 copy of {} x N, against N", m), labels, lines));
  });
}
