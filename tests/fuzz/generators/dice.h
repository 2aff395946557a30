// Random choices that are the same on every machine.
#pragma once

#include "tilejit/dtype.h"

#include <random>

namespace tj = tilejit;

namespace fuzz {

using std::int64_t;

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

} // namespace fuzz
