// Multiplies f32 matrices. A small output tile loads much for each multiply-add, and a large one
// leaves SMs idle; the compiler weighs the two, unless regrouping is off. The kernel is in
// kernels/matmul.cpp.
#include "support/measure.h"

using namespace example;

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Multiplies two f32 N x N matrices, with two output tiles.");
    const tj::Shape sizes = options.sizes("-N", "rows and columns", {256, 512, 1024}, {48, 96});
    options.finish();

    for (const int64_t n : sizes) {
      const Tensors tensors = {random({n, n}, tj::f32), random({n, n}, tj::f32),
                               random({n, n}, tj::f32)};
      const Floats a = tensors[0].to_host<float>(), b = tensors[1].to_host<float>();
      std::vector<double> expected(n * n);
      for (int64_t i = 0; i < n; ++i)
        for (int64_t k = 0; k < n; ++k)
          for (int64_t j = 0; j < n; ++j)
            expected[i * n + j] += double{a[i * n + k]} * b[k * n + j];

      for (const int64_t side : {16, 32})
        for (const bool regroup : {false, true}) {
          const MakeCall make = [&](const Tensors& t) {
            return kernels::matmul(t[0], t[1], t[2], {side, side, 32}).with({.regroup = regroup});
          };
          check(
              make, tensors, [&](int64_t i) { return expected[i]; }, 1e-3);
          fmt::print("N = {:<5} {}x{} tiles, {:16} {}\n", n, side, side,
                     regroup ? "regrouped" : "one tile a block",
                     speed(time(make, tensors), {bytes_of(tensors), 2 * std::pow(n, 3)}));
        }
    }
  });
}
