// The kernels of torch_operator.py, which builds this file with tilejit.load.
#include <tilejit/tilejit.h>

namespace tj = tilejit;

namespace {

tj::Tile part_of(tj::View x, int width) {
  return tj::astype(tj::load(x, {tj::bid(0), tj::bid(1)}, {1, width}), tj::f32);
}

void put(tj::View out, tj::Tile part) {
  tj::store(out, {tj::bid(0), tj::bid(1)}, tj::astype(part, out.dtype()));
}

const tj::Kernel forward("forward", [](tj::View gate, tj::View up, tj::View out, int width) {
  const tj::Tile g = part_of(gate, width);
  put(out, g / (1 + tj::exp(-g)) * part_of(up, width));
});

const tj::Kernel backward("backward", [](tj::View gate, tj::View up, tj::View grad,
                                         tj::View grad_gate, tj::View grad_up, int width) {
  const tj::Tile g = part_of(gate, width), d = part_of(grad, width), s = 1 / (1 + tj::exp(-g));
  put(grad_gate, d * part_of(up, width) * s * (1 + g * (1 - s)));
  put(grad_up, d * g * s);
});

} // namespace
