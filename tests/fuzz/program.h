// Random tile programs whose results are exact, so that every device must agree with the
// interpreter.
#pragma once

#include "support/testing.h"

#include <random>
#include <set>

namespace fuzz {

using test::int64_t;

class Dice {
public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int below(int64_t n) { return static_cast<int>(engine_() % n); }
  bool one_in(int n) { return below(n) == 0; }
  template <class T> T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  tj::DType dtype() {
    return one_in(2) ? pick({tj::f16, tj::f32, tj::i32})
                     : static_cast<tj::DType>(below(static_cast<int>(tj::f64) + 1));
  }

private:
  std::mt19937_64 engine_;
};

/// Each step draws from a seed of its own, so that leaving one out changes the others little.
struct Program {
  explicit Program(uint64_t seed);

  uint64_t seed;
  int64_t rows, columns; ///< of the tile that all values broadcast to
  int64_t grid_rows, grid_columns;
  tj::KernelOptions options;
  std::set<int> skipped;
};

struct Views {
  tj::View inputs[3], scratch, counts, outputs[2];
  tj::Tile scalar;
};

struct Listing {
  std::string text;
  std::vector<int> steps;
};

/// Traces the program, and returns it as text.
Listing trace(const Program& program, const Views& views);

} // namespace fuzz
