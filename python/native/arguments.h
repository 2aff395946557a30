// From the Python objects of one call to its tensors, its numbers and its stream.
#pragma once

#include <nanobind/nanobind.h>
#include <tilejit/call.h>

namespace tilejit::python {

namespace nb = nanobind;

/// The traceback has the user's line, so errors need none.
constexpr Location nowhere;

/// Set while PyTorch runs an operator on tensors that have no data.
inline thread_local bool skips_launches = false;

class Arguments {
public:
  Tensor tensor(nb::handle object);
  /// A tensor, a number, or the name of a type.
  Argument any(nb::handle object);
  /// The current stream of the first tensor that is on a GPU; else the interpreter's.
  Stream stream() const;

private:
  Tensor through_capsule(nb::handle object);

  bool has_tensors_ = false;
  std::optional<Stream> stream_;
};

/// A number, or up to three.
Grid grid_from(nb::handle object);

void define_ready_kernels(nb::module_ module);
void define_transformer_kernels(nb::module_ module);

} // namespace tilejit::python
