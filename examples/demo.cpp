// A first look: two kernels, checked against plain loops, and the IR of each.
#include "support/measure.h"

using namespace example;

namespace {

const tj::Kernel row_sum("row_sum", [](tj::View x, tj::View out, int tile_k) {
  tj::Tile row = tj::bid(0);
  tj::Tile acc = tj::zeros({1, tile_k}, tj::f32);
  for (tj::Tile k : tj::range(tj::num_tiles(x, 1, tile_k)))
    acc = acc + tj::load(x, {row, k}, {1, tile_k});
  tj::store(out, {row}, tj::astype(tj::sum(acc, 1), out.dtype()));
});

const tj::Kernel matmul("matmul", [](tj::View a, tj::View b, tj::View c, int tm, int tn, int tk) {
  tj::Tile i = tj::bid(0), j = tj::bid(1);
  tj::Tile acc = tj::zeros({tm, tn}, tj::f32);
  for (tj::Tile k : tj::range(tj::num_tiles(a, 1, tk)))
    acc = tj::mma(tj::load(a, {i, k}, {tm, tk}), tj::load(b, {k, j}, {tk, tn}), acc);
  tj::store(c, {i, j}, tj::astype(acc, c.dtype()));
});

void show(const char* name, const MakeCall& make, const Tensors& tensors,
          const std::function<double(int64_t)>& expected) {
  const tj::Device device = tj::Device::best();
  check(make, tensors, expected, 2e-3);
  fmt::print("{}{} is right on {}\n\n", make(tensors).compile(device.arch()).ir(), name,
             device.name());
}

} // namespace

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Runs a row sum and a matmul, checks them, and shows their IR.");
    const int64_t n = options.size("-N", "rows and columns", 200, 200);
    options.finish();
    const tj::Tensor a = random({n, n}, tj::f16), b = random({n, n}, tj::f16);
    const Floats x = a.to_host<float>(), y = b.to_host<float>();

    const auto sums = [&](const Tensors& t) {
      return kernels::Call(row_sum, {n}, t[0], t[1], 1024);
    };
    show("row_sum", sums, {a, random({n}, tj::f16)},
         [&](int64_t row) { return std::accumulate(&x[row * n], &x[row * n] + n, 0.0); });

    const tj::Grid grid(tj::cdiv(n, 128), tj::cdiv(n, 128));
    const auto product = [&](const Tensors& t) {
      return kernels::Call(matmul, grid, t[0], t[1], t[2], 128, 128, 64);
    };
    show("matmul", product, {a, b, random({n, n}, tj::f16)}, [&](int64_t i) {
      double sum = 0;
      for (int64_t k = 0; k < n; ++k) sum += x[i / n * n + k] * y[k * n + i % n];
      return sum;
    });
  });
}
