// Adds two f32 vectors with one kernel and two assignments of values to lanes. Coalesced, the lanes
// take neighbouring values at each step. Uncoalesced, each lane walks a run of its own, and a step
// uses 4 bytes of every 32-byte sector. The kernel is `add_by_lanes` in kernels/add.cpp.
#include "support/measure.h"

using namespace example;

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Adds two f32 vectors, coalesced and uncoalesced.");
    const int64_t lanes = options.size("--lanes", "lanes, 256 to a block", 65536, 256);
    const tj::Shape runs =
        options.sizes("--values", "values a lane", {500, 1000, 2000}, {50, 100, 200});
    options.finish();

    for (const int64_t values : runs) {
      const Tensors tensors = {random({lanes * values}, tj::f32), random({lanes * values}, tj::f32),
                               random({lanes * values}, tj::f32)};
      const Floats a = tensors[0].to_host<float>(), b = tensors[1].to_host<float>();
      for (const bool coalesced : {true, false}) {
        const auto by_lanes = [&](const tj::Tensor& x) {
          return tj::Tensor::wrap(x.device(), x.data(), {lanes, values},
                                  coalesced ? tj::Shape{1, lanes} : tj::Shape{values, 1}, tj::f32);
        };
        run_both_ways(
            fmt::format("{} a lane, {}coalesced", values, coalesced ? "" : "un"),
            [&](const Tensors& t) {
              return kernels::add_by_lanes(by_lanes(t[0]), by_lanes(t[1]), by_lanes(t[2]));
            },
            tensors, [&](int64_t i) { return a[i] + b[i]; }, 0, {bytes_of(tensors)});
      }
    }
  });
}
