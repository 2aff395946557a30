// The steps of a random program, drawn while its kernel is traced.
#pragma once

#include "fuzz/generators/program.h"

namespace fuzz {

struct Views {
  tj::View inputs[3], scratch, counts, outputs[2];
  tj::Tile scalar;
  float step = 0.25;
};

struct Listing {
  std::string text;
  std::vector<int> steps;
};

Listing trace_body(const Program& program, const Views& views);

} // namespace fuzz
