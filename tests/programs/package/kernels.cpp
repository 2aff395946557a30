// A user's file, for the tests of tilejit.load.
#include <tilejit/tilejit.h>

namespace tj = tilejit;

#ifndef OFFSET
#define OFFSET 0
#endif

namespace {

const tj::Kernel scale("scale", [](tj::View x, tj::View out, tj::Scalar<double> by,
                                   tj::DType through, int tile, bool negates) {
  const tj::Tile value =
      tj::astype(tj::astype(tj::load(x, {tj::bid(0)}, {tile}), through), tj::f64);
  tj::store(out, {tj::bid(0)}, (negates ? -value : value) * by + OFFSET);
});

const tj::Kernel fill = tj::Kernel("fill it", [](tj::View out, tj::Scalar<std::uint64_t> value) {
                          tj::store(out, {tj::bid(0), tj::bid(1)}, value);
                        }).with({.warps = 2});

const tj::Kernel first("twin", [] {}), second("twin", [] {});

} // namespace
