// Adds two f16 (M, N, K, L) tensors, written twice. A tile over (K, L) is contiguous. A tile over
// (M, N) has each element in a sector of its own, until the compiler packs neighbouring blocks.
// The kernels are in kernels/add.cpp.
#include "support/measure.h"

using namespace example;

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(
        argc, argv,
        "Adds two f16 (M, N, K, L) tensors, tiled over the inner and over the outer axes.");
    const tj::Shape shape = {
        options.size("-M", "axis 0", 16, 4), options.size("-N", "axis 1", 128, 16),
        options.size("-K", "axis 2", 16, 4), options.size("-L", "axis 3", 128, 64)};
    options.finish();

    const Tensors tensors = {random(shape, tj::f16), random(shape, tj::f16),
                             random(shape, tj::f16)};
    const Floats a = tensors[0].to_host<float>(), b = tensors[1].to_host<float>();
    for (const auto axes : {kernels::TiledAxes::inner, kernels::TiledAxes::outer})
      run_both_ways(
          axes == kernels::TiledAxes::inner ? "tile (K, L), grid (M, N)"
                                            : "tile (M, N), grid (K, L)",
          [&](const Tensors& t) { return kernels::add_4d(t[0], t[1], t[2], axes); }, tensors,
          [&](int64_t i) { return a[i] + b[i]; }, 1e-3, {bytes_of(tensors)});
  });
}
