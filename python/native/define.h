// Makes a Python function, which launches at once, of one that returns a Call.
#pragma once

#include "arguments.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <tilejit/transformer.h>

#include <tuple>

namespace tilejit::python {

using namespace nb::literals;
namespace ready = kernels;
using std::int64_t;
using T = const Tensor&;
using Maybe = const std::optional<Tensor>&;
using List = const std::vector<Tensor>&;
using Tile = const Shape&;

/// How a parameter comes from Python.
template <class Parameter> struct From {
  using Given = Parameter;
  static Parameter convert(Parameter value, Arguments&) { return value; }
};

template <> struct From<T> {
  using Given = nb::handle;
  static Tensor convert(Given object, Arguments& arguments) { return arguments.tensor(object); }
};

template <> struct From<Maybe> {
  using Given = nb::handle;
  static std::optional<Tensor> convert(Given object, Arguments& arguments) {
    return object.is_none() ? std::nullopt : std::optional(arguments.tensor(object));
  }
};

template <> struct From<List> {
  using Given = const nb::list&;
  static std::vector<Tensor> convert(Given objects, Arguments& arguments) {
    std::vector<Tensor> tensors;
    for (const nb::handle object : objects) tensors.push_back(arguments.tensor(object));
    return tensors;
  }
};

template <class... Parameters, class... Names>
void define(nb::module_& module, const char* name, Call (*make)(Parameters...),
            const Names&... names) {
  const auto function = [make](typename From<Parameters>::Given... given) {
    if (skips_launches) return;
    Arguments arguments;
    // Braces convert from left to right, so that the first tensor gives the stream.
    const Call call = std::apply(make, std::tuple{From<Parameters>::convert(given, arguments)...});
    const Stream stream = arguments.stream();
    const nb::gil_scoped_release unlocked;
    call.launch(stream);
  };
  module.def(name, function, names...);
}

} // namespace tilejit::python
