// The kernel that python_launch.py loads.
#include <tilejit/tilejit.h>

namespace tj = tilejit;

const tj::Kernel add("add", [](tj::View a, tj::View b, tj::View out, int tile) {
  const tj::Tile i = tj::bid(0);
  tj::store(out, {i}, tj::load(a, {i}, {tile}) + tj::load(b, {i}, {tile}));
});
