// What tilejit costs on the host: a warm launch beside the driver's own, and a cold compile.
#include "tilejit/tilejit.h"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>

namespace tj = tilejit;

namespace {

using Action = std::function<void()>;

double seconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void add(tj::View a, tj::View b, tj::View out) {
  const tj::Tile i = tj::bid(0);
  tj::store(out, {i}, tj::load(a, {i}, {1024}) + tj::load(b, {i}, {1024}));
}

void matmul(tj::View a, tj::View b, tj::View c, int tm, int tn) {
  const tj::Tile i = tj::bid(0), j = tj::bid(1);
  tj::Tile acc = tj::zeros({tm, tn}, tj::f32);
  for (const tj::Tile k : tj::range(tj::num_tiles(a, 1, 64)))
    acc = tj::mma(tj::load(a, {i, k}, {tm, 64}), tj::load(b, {k, j}, {64, tn}), acc);
  tj::store(c, {i, j}, tj::astype(acc, c.dtype()));
}

#define DRIVER(name)                                                                               \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

/// The very launch that `launch` makes, with its parameters ready, read back from a captured graph.
Action bare_launch(const tj::Stream& stream, const Action& launch) {
  auto* const handle = static_cast<CUstream>(stream.handle());
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  size_t count = 1;
  CUDA_KERNEL_NODE_PARAMS p = {};
  DRIVER(cuStreamBeginCapture_v2)(handle, CU_STREAM_CAPTURE_MODE_RELAXED);
  launch();
  DRIVER(cuStreamEndCapture)(handle, &graph);
  DRIVER(cuGraphGetNodes)(graph, &node, &count);
  DRIVER(cuGraphKernelNodeGetParams_v2)(node, &p);
  return [=, launch_kernel = DRIVER(cuLaunchKernel)] {
    if (launch_kernel(p.func, p.gridDimX, 1, 1, p.blockDimX, 1, 1, p.sharedMemBytes, handle,
                      p.kernelParams, nullptr) != CUDA_SUCCESS)
      throw tj::Error("the bare launch failed");
  };
}

/// Beside the bare launch of `one_kernel`. Bursts are short, so that the driver's queue never fills
/// and the GPU's time stays out.
void time_launch(const char* name, const tj::Stream& stream, const Action& launch,
                 const Action& one_kernel) {
  constexpr int burst = 100;
  launch();
  one_kernel();
  const std::array<Action, 2> contestants = {launch, bare_launch(stream, one_kernel)};
  std::array<std::vector<double>, 2> times;
  for (int turn = 0; turn < 1000; ++turn) {
    stream.synchronize();
    times[turn % 2].push_back(seconds([&] {
      for (int i = 0; i < burst; ++i) contestants[turn % 2]();
    }));
  }
  const double ours = median(times[0]) * 1e6 / burst, bare = median(times[1]) * 1e6 / burst;
  fmt::print("launch {}: {:.2f} us, {:+.2f} on cuLaunchKernel's {:.2f}\n", name, ours, ours - bare,
             bare);
}

void time_launches() {
  const tj::Device device = tj::Device::cuda(0);
  CUcontext context = nullptr;
  DRIVER(cuDevicePrimaryCtxRetain)(&context, 0);
  DRIVER(cuCtxSetCurrent)(context);
  const tj::Stream stream = device.new_stream();
  const auto zeros = [&](const tj::Shape& shape) {
    return tj::Tensor::zeros(device, shape, tj::f16);
  };
  const tj::Tensor x = zeros({1024}), y = zeros({1024}), z = zeros({1024});
  const tj::Tensor a = zeros({64, 64}), b = zeros({64, 64}), c = zeros({64, 64});
  const tj::Kernel adds("add", add), multiplies("matmul", matmul);
  const Action sum = [&] { adds.launch(stream, {1}, x, y, z); };
  const Action product = [&] { multiplies.launch(stream, {1, 1}, a, b, c, 64, 64); };
  const tj::Call into_temporary(adds, {1}, x, y, tj::Temporary({1024}, {1}, tj::f16));
  time_launch("add", stream, sum, sum);
  time_launch("matmul, with 3 tensor maps", stream, product, product);
  time_launch(
      "add, into a temporary", stream, [&] { into_temporary.launch(stream); }, sum);
}

/// `make` takes the kernel's name, which is all that keeps one run from the next one's caches. The
/// whole time runs to the first launch on a GPU, and otherwise to the cubin.
void time_compile(const char* name, tj::Device device,
                  const std::function<tj::Call(std::string)>& make) {
  std::vector<double> own, whole;
  for (int run = 0; run < 5; ++run) {
    const tj::Call call = make(fmt::format("run{}", run));
    whole.push_back(seconds([&] {
      device.is_gpu() ? call.launch(device.stream()) : void(call.compile(device.arch()).cubin());
    }));
    device.synchronize();
    own.push_back(seconds([&] { call.compile(device.arch()); }));
  }
  fmt::print("compile {}: {:.1f} ms, of which {:.1f} our own; the first {:.1f}\n", name,
             median(whole) * 1e3, median(own) * 1e3, whole[0] * 1e3);
}

void time_compiles() {
  const tj::Device device = tj::Device::best();
  const auto blank = [&](const tj::Shape& shape) {
    return tj::Tensor::empty(device, shape, tj::f16);
  };
  const tj::Tensor x = blank({1 << 20}), y = blank({1 << 20}), z = blank({1 << 20});
  const tj::Tensor a = blank({4096, 4096}), b = blank({4096, 4096}), c = blank({4096, 4096});
  time_compile("add", device, [&](std::string name) {
    return tj::Call(tj::Kernel(std::move(name), add), {1024}, x, y, z);
  });
  time_compile("matmul", device, [&](std::string name) {
    return tj::Call(tj::Kernel(std::move(name), matmul), {32, 16}, a, b, c, 128, 256);
  });
}

/// What a long kernel is made of. Only the last is cut into functions.
enum class Chain { arithmetic, after_mma, loads_after_mma };

void time_growth(Chain kind) {
  const tj::Tensor x = tj::Tensor::empty(tj::Device::cpu(), {4096, 4096}, tj::f16),
                   out = tj::Tensor::empty(tj::Device::cpu(), {4096, 4096}, tj::f32);
  const tj::Kernel chain("chain", [&](tj::View x, tj::View out, int operations) {
    const tj::Tile i = tj::bid(0);
    tj::Tile value = kind == Chain::arithmetic
                         ? tj::load(out, {i, 0}, {1, 128})
                         : tj::mma(tj::load(x, {i, 0}, {64, 64}), tj::load(x, {0, 0}, {64, 16}),
                                   tj::zeros({64, 16}, tj::f32));
    if (kind == Chain::loads_after_mma)
      for (int step = 0; step < operations; step += 5)
        value = value * value + tj::astype(tj::load(x, {i + step, 0}, {64, 16}), tj::f32);
    else
      for (int step = 0; step < operations; step += 2) value = value * value + step;
    tj::store(out, {i, 0}, value);
  });
  for (const int operations : {1000, 3000, 10000}) {
    std::optional<tj::CompiledKernel> built;
    const double own = seconds([&] { built = chain.compile("sm_90a", x, out, operations); });
    const double nvrtc = seconds([&] { built->cubin(); });
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    fmt::print("{} operations: {:.0f} ms our own, {:.0f} ms in NVRTC, {} MiB at the peak\n",
               operations, own * 1e3, nvrtc * 1e3, usage.ru_maxrss / 1024);
  }
}

} // namespace

int main(int argc, char** argv) try {
  const std::string what = argc == 2 ? argv[1] : "";
  if (what == "launch")
    time_launches();
  else if (what == "compile")
    time_compiles();
  else if (what == "growth")
    time_growth(Chain::arithmetic);
  else if (what == "growth-mma")
    time_growth(Chain::after_mma);
  else if (what == "growth-loads")
    time_growth(Chain::loads_after_mma);
  else
    throw tj::Error("usage: overheads launch|compile|growth|growth-mma|growth-loads");
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
