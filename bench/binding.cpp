// The gallery's programs behind a C interface, so that Python can time them beside their peers.
#include "programs/program.h"

namespace tj = tilejit;

namespace {

using std::int64_t;

template <auto Member> void set_option(tj::KernelOptions& options, int value) {
  options.*Member = value;
}

const std::map<std::string, void (*)(tj::KernelOptions&, int)> option_setters = {
    {"regroup", set_option<&tj::KernelOptions::regroup>},
    {"hints", set_option<&tj::KernelOptions::hints>},
    {"warps", set_option<&tj::KernelOptions::warps>},
    {"stages", set_option<&tj::KernelOptions::stages>},
    {"max_sm", set_option<&tj::KernelOptions::max_sm>},
    {"check_races", set_option<&tj::KernelOptions::check_races>},
    {"line_info", set_option<&tj::KernelOptions::line_info>},
    {"fast_math", set_option<&tj::KernelOptions::fast_math>},
    {"batch_invariant", set_option<&tj::KernelOptions::batch_invariant>},
    {"as_sm", set_option<&tj::KernelOptions::as_sm>},
    {"keeps_tile", set_option<&tj::KernelOptions::keeps_tile>},
    {"runner_up", set_option<&tj::KernelOptions::runner_up>},
};

tj::Device device_of(bool gpu) { return gpu ? tj::Device::cuda(0) : tj::Device::cpu(); }

thread_local std::string text;

/// Returns null, or the message of what `action` threw.
template <class Action> const char* guarded(Action action) {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return (text = error.what()).c_str();
  }
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

struct TensorFields {
  void* data;
  int dtype, rank;
  int64_t shape[8], strides[8];
};

struct OptionFields {
  const char* name;
  int value;
};

bool tj_has_option(const char* name) { return option_setters.contains(name); }

const char* tj_make(tj::Call** call, bool gpu, const char* name, const TensorFields* tensors,
                    int tensor_count, const int64_t* numbers, int number_count,
                    const OptionFields* options, int option_count) {
  return guarded([&] {
    if (!gallery::programs.contains(name))
      throw std::invalid_argument(std::string("bench/programs has no program ") + name);
    gallery::Supply supply{{}, {numbers, numbers + number_count}};
    for (const TensorFields& x : std::span(tensors, tensor_count))
      supply.tensors.push_back(tj::Tensor::wrap(device_of(gpu), x.data, {x.shape, x.shape + x.rank},
                                                {x.strides, x.strides + x.rank},
                                                tj::DType(x.dtype)));
    const tj::Call made = gallery::programs.at(name)(supply);
    if (supply.next_number != supply.numbers.size())
      throw std::invalid_argument("too many numbers");
    tj::KernelOptions chosen;
    for (const OptionFields& option : std::span(options, option_count))
      option_setters.at(option.name)(chosen, option.value);
    *call = new tj::Call(option_count ? made.with(chosen) : made);
  });
}

const char* tj_launch(const tj::Call* call, bool gpu, void* stream) {
  return guarded([&] {
    const tj::Device device = device_of(gpu);
    call->launch(gpu ? tj::Stream::wrap(device, stream) : device.stream());
  });
}

/// Fills the compiler's caches, for GPU 0.
const char* tj_compile(const tj::Call* call) {
  return guarded([&] { call->compile(device_of(true).arch()).cubin(); });
}

/// `kind` is "report", "cuda", "ir" or "ptx". The text lasts until this thread's next call.
const char* tj_show(const char** shown, const tj::Call* call, const char* arch, const char* kind) {
  return guarded([&] {
    const tj::CompiledKernel compiled = call->compile(arch);
    const std::string_view wanted = kind;
    text = wanted == "cuda"  ? compiled.cuda()
           : wanted == "ir"  ? compiled.ir()
           : wanted == "ptx" ? compiled.ptx()
                             : compiled.report().text();
    *shown = text.c_str();
  });
}

/// For callers with no GPU memory of their own. The inputs are n x n, and hold f16 values.
const char* tj_dual_gemm_on_host(const float* a, const float* b, const float* c, float* out,
                                 int64_t n) {
  return guarded([&] {
    const tj::Device device = tj::Device::best();
    const auto upload = [&](const float* x) {
      return tj::Tensor::from_host(device, std::vector(x, x + n * n), {n, n}, tj::f16);
    };
    const tj::Tensor w = tj::Tensor::empty(device, {n, n}, tj::f32);
    const tj::Call call = tj::kernels::dual_gemm(upload(a), upload(b), upload(c), w);
    call.launch(device.stream());
    const std::vector<float> result = w.to_host<float>();
    std::copy(result.begin(), result.end(), out);
  });
}
}
#pragma GCC visibility pop
