// Linear maps over GF(2): the one tool behind every layout.
//
// A map sends each input bit to a set of output bits, and an input to the XOR of the images of its
// bits. So three numbers describe all eight rows of this swizzle of a 4 x 2 array:
//
//     images = {1, 2, 5}      input   0 1 2 3 4 5 6 7
//                             output  0 1 2 3 5 4 7 6
//
// Composition is a lookup for each image, and inversion is one Gaussian elimination.
#pragma once

#include "common.h"

namespace tilejit::codegen {

struct LinearMap {
  SmallVector<uint32_t, 12> images;

  static LinearMap identity(int bits);
  /// Sends input bit i to output bit `targets[i]`, or nowhere if that is -1.
  static LinearMap moving(ArrayRef<int> targets);
  /// Drops the input bits in `mask`, and closes the gaps.
  static LinearMap dropping(int bits, uint32_t mask);

  int bits() const { return count_of(images); }
  uint32_t operator()(uint32_t input) const;
  /// First this map, then `next`.
  LinearMap then(const LinearMap& next) const;
  /// Some input that gives `output`.
  std::optional<uint32_t> solve(uint32_t output) const;
  /// Empty unless the map is a bijection.
  std::optional<LinearMap> inverse() const;

  /// The output bits that some input sets.
  uint32_t reach() const;
  /// The input bits whose image meets `outputs`.
  uint32_t inputs_reaching(uint32_t outputs) const;
  /// The weight of each input bit, from those of the output bits. No image may have several bits.
  Dims weighted(ArrayRef<int64_t> weights) const;
  LinearMap masked(uint32_t outputs) const;
  /// Sends the first `count` input bits nowhere.
  LinearMap without_first(int count) const;
  LinearMap slice(int first, int count) const;
  bool is_identity() const { return *this == identity(bits()); }
  bool operator==(const LinearMap&) const = default;
};

} // namespace tilejit::codegen
