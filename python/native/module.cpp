// tilejit._native: kernels as Python objects. tilejit/_native.pyi describes it.
#include "arguments.h"
#include "bindings.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <dlfcn.h>

namespace tilejit::python {
namespace {

using namespace nb::literals;

std::vector<Argument> list_from(const nb::args& given, Arguments& arguments) {
  std::vector<Argument> list;
  list.reserve(given.size());
  for (const nb::handle object : given) list.push_back(arguments.any(object));
  return list;
}

void launch_kernel(const Kernel& kernel, nb::handle sizes, const nb::args& given) {
  if (skips_launches) return;
  Arguments arguments;
  const Grid grid = grid_from(sizes);
  const std::vector<Argument> list = list_from(given, arguments);
  const Stream stream = arguments.stream();
  const nb::gil_scoped_release unlocked;
  kernel.launch_list(stream, grid, list);
}

CompiledKernel compile(const Kernel& kernel, const std::string& arch, const nb::args& given,
                       nb::handle grid) {
  Arguments arguments;
  return kernel.compile_list(grid.is_none() ? Target(arch, nowhere) : Target(arch, grid_from(grid)),
                             list_from(given, arguments));
}

/// The library stays open, since kernels and their errors point into it.
std::vector<Kernel> kernels_in(const nb::bytes& path) {
  return detail::kernels_made_by([&] {
    if (!dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) throw Error(dlerror());
  });
}

nb::bytes library_path() {
  Dl_info found = {};
  dladdr(reinterpret_cast<void*>(&detail::dtype_named), &found);
  return nb::bytes(found.dli_fname);
}

void define(nb::module_& module) {
  nb::exception<Error>(module, "Error", PyExc_RuntimeError).attr("__module__") = "tilejit";

  nb::class_<CompiledKernel>(module, "CompiledKernel")
      .def("ir", &CompiledKernel::ir)
      .def("cuda", &CompiledKernel::cuda)
      .def("ptx", &CompiledKernel::ptx)
      .def("report", [](const CompiledKernel& built) { return built.report().text(); });
  nb::class_<Kernel>(module, "Kernel")
      .def_prop_ro("name", &Kernel::name)
      .def("__call__", launch_kernel, "grid"_a, "args"_a)
      .def("compile", compile, "arch"_a, "args"_a, "grid"_a = nb::none());

  module.def("kernels_in", kernels_in, "path"_a);
  module.def("library_path", library_path);
  module.def(
      "search_for_nvrtc_in",
      [](const std::vector<nb::bytes>& roots) {
        std::vector<std::string> paths;
        paths.reserve(roots.size());
        for (const nb::bytes& root : roots) paths.emplace_back(root.c_str());
        detail::search_for_nvrtc_in(paths);
      },
      "roots"_a);
  module.def(
      "skip_launches", [](bool skips) { return std::exchange(skips_launches, skips); }, "skips"_a);
  const nb::module_ ready = module.def_submodule("kernels");
  define_ready_kernels(ready);
  define_transformer_kernels(ready);
}

} // namespace
} // namespace tilejit::python

NB_MODULE(_native, module) {
  // Kernels in modules that outlive the interpreter are no leak.
  nanobind::set_leak_warnings(false);
  tilejit::python::define(module);
}
