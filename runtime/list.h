// What a TensorList holds.
#pragma once

#include "extents.h"
#include "facts.h"

namespace tilejit::detail {

struct List {
  std::vector<Tensor> tensors;
  Tensor table; ///< as dsl/ops/lists.cpp reads it
  /// What is true of every tensor, without hints and with them.
  std::array<codegen::ArgumentFacts, 2> facts = {};
  /// The bytes that the tensors touch, in order and apart.
  std::vector<runtime::Addresses> spans = {};
  bool is_read_only = false;
};

} // namespace tilejit::detail
