// An exported call is an exported kernel for each variant, and a function that launches those.
#include "chain.h"
#include "export/c_files.h"
#include "kernel_state.h"
#include "tilejit/export.h"

#include <fmt/ranges.h>

#include <cmath>

namespace tilejit {
namespace {

using detail::Access;
using runtime::Step;

std::string number_in_c(ir::Bits bits, const detail::Parameter& parameter) {
  const DType dtype = parameter.dtype;
  if (parameter.kind == detail::Parameter::Kind::dtype)
    return runtime::dtype_in_c(static_cast<DType>(bits));
  if (!ir::is_float(dtype))
    return fmt::format("({}int{}_t){:#x}u", ir::is_signed(dtype) ? "" : "u", 8 * size_of(dtype),
                       bits);
  const double value = ir::to_double(bits, dtype);
  if (std::isfinite(value)) return fmt::format("{:a}", value);
  return std::isnan(value) ? "NAN" : value > 0 ? "INFINITY" : "-INFINITY";
}

/// Empty if the tensor lies in none of `parameters`.
std::string address_in_c(const Tensor& tensor, ArrayRef<Tensor> parameters) {
  const auto address = reinterpret_cast<std::intptr_t>(tensor.data());
  if (tensor.size() == 0) return "NULL";
  if (const int64_t offset = address - int64_t{runtime::Temporaries::nowhere}; offset >= 0)
    return fmt::format("(char*)workspace + {}", offset);
  const Tensor* found = llvm::find_if(
      parameters, [&](const Tensor& whole) { return runtime::are_one_view(tensor, whole); });
  if (found == parameters.end())
    found = llvm::find_if(parameters, [&](const Tensor& whole) {
      return runtime::addresses_of(whole).contains(runtime::addresses_of(tensor));
    });
  if (found == parameters.end()) return "";
  return fmt::format("(char*)arg{} + {}", found - parameters.begin(),
                     address - reinterpret_cast<std::intptr_t>(found->data()));
}

std::string arguments_in_c(const Step& step, ArrayRef<Tensor> parameters, Location at) {
  const runtime::Arguments list = step.list();
  const runtime::Launch launch = Access::state(step.kernel).launch_of(step.grid, list);
  const auto each_axis = [](const Shape& numbers) {
    return numbers.empty() ? "0" : fmt::format("{}", fmt::join(numbers, ", "));
  };
  std::string text = fmt::format("stream, {}", fmt::join(step.grid.size, ", "));
  for (int i = 0; i < count_of(list); ++i) {
    const Tensor* tensor = step.tensor(i);
    if (!tensor) {
      text += ", " + number_in_c(launch.input({ir::Input::Kind::scalar, i}), launch.parameters[i]);
      continue;
    }
    const std::string address = address_in_c(*tensor, parameters);
    if (address.empty())
      fail(at, "argument {} of kernel {} lies in none of the parameters; add it to them", i,
           in_quotes(launch.kernel));
    text += fmt::format(",\n      (tilejit_tensor){{{}, {}, {}, {{{}}}, {{{}}}}}", address,
                        runtime::dtype_in_c(tensor->dtype()), tensor->rank(),
                        each_axis(tensor->shape()), each_axis(tensor->strides()));
  }
  return text;
}

} // namespace

void export_call(const std::string& folder, const std::string& name, const Call& call,
                 const std::vector<Tensor>& parameters, const std::vector<std::string>& archs,
                 Location at) {
  runtime::check_c_name(name, at);
  if (archs.empty()) fail(at, "there is no target to export for; name one such as sm_90a");
  detail::Chain& chain = *Access::chain(call);
  const std::vector<Step> steps = chain.placed_steps(Device::cpu());
  ArrayRef<runtime::Temporaries::Life> unborn = chain.temporaries().lives();

  std::vector<std::pair<const detail::KernelState*, codegen::Facts>> variants;
  std::vector<const Step*> samples;
  std::string body;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (; !unborn.empty() && unborn[0].first == i; unborn = unborn.drop_front())
      if (unborn[0].starts_as_zeros)
        body += fmt::format("  if (cuMemsetD8Async((CUdeviceptr)workspace + {}, 0, {}, stream))\n"
                            "    return \"the workspace cannot be cleared\";\n",
                            unborn[0].offset, unborn[0].bytes);
    const detail::KernelState& kernel = Access::state(steps[i].kernel);
    const std::pair variant(&kernel,
                            runtime::find_facts(kernel.launch_of(steps[i].grid, steps[i].list()),
                                                kernel.options, std::nullopt));
    const size_t number = llvm::find(variants, variant) - variants.begin();
    if (number == variants.size()) {
      variants.push_back(variant);
      samples.push_back(&steps[i]);
    }
    body += fmt::format("  error = {}_{}({});\n  if (error) return error;\n", name, number,
                        arguments_in_c(steps[i], parameters, at));
  }

  std::string includes;
  for (size_t number = 0; number < samples.size(); ++number) {
    const Step& step = *samples[number];
    std::vector<CompiledKernel> built;
    built.reserve(archs.size());
    for (const std::string& arch : archs)
      built.push_back(step.kernel.compile_list({arch, step.grid}, step.list()));
    export_kernel(folder, fmt::format("{}_{}", name, number), built, at);
    includes += fmt::format("#include \"{}_{}.h\"\n", name, number);
  }
  std::string prototype = fmt::format("const char* {}(CUstream stream, void* workspace", name);
  std::string unused = "  (void)workspace;\n";
  for (size_t i = 0; i < parameters.size(); ++i) {
    prototype += fmt::format(", void* arg{}", i);
    unused += fmt::format("  (void)arg{};\n", i);
  }
  runtime::write_exported(
      folder, name + ".h",
      fmt::format(
          "// Generated by tilejit. Compile {0}.c and each {0}_N.c as C11, and link with -lcuda.\n"
          "#pragma once\n\n#include <cuda.h>\n\n#define {0}_workspace_bytes {1}ull\n\n"
          "// Enqueues the kernels in this thread's CUDA context. Returns NULL, or why it "
          "stopped.\n"
          "#ifdef __cplusplus\nextern \"C\"\n#endif\n{2});\n",
          name, chain.temporaries().bytes(), prototype),
      at);
  runtime::write_exported(
      folder, name + ".c",
      fmt::format("// Generated by tilejit.\n#include \"{}.h\"\n{}\n#include <math.h>\n\n"
                  "{}) {{\n{}  const char* error;\n{}  return NULL;\n}}\n",
                  name, includes, prototype, unused, body),
      at);
}

} // namespace tilejit
