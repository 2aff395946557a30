#include "host/host_device.h"

#include "cpu/cpu_backend.h"
#include "disk_cache.h"
#include "host/simulator.h"
#include "support/files.h"

#include <llvm/ADT/StringMap.h>

#include <dlfcn.h>

#include <cstring>
#include <deque>
#include <mutex>

namespace simulated {
namespace {

namespace tj = tilejit;
using Entry = void (*)(Machine*, void**);

/// The shared library's bytes. They are kept in the disk cache, as a cubin's are.
std::string build(const std::string& source) {
  static const std::string headers = TILEJIT_SOURCE_DIR "/tests/host",
                           prelude = test::read_file(headers + "/prelude.inc") +
                                     test::read_file(headers + "/machine.h");
  // An array that wgmma still owns must keep its place on the stack after its scope has ended.
  static const std::string command =
      "'" TILEJIT_HOST_COMPILER "' -std=c++20 -w -pipe -ffp-contract=off -fno-exceptions "
      "-fno-asynchronous-unwind-tables -fvisibility-inlines-hidden -shared -fPIC "
      "-nostdlib " TILEJIT_HOST_FLAGS;
  const auto cache = tj::runtime::DiskCache::from_environment();
  const std::string key = tj::runtime::digest(command + prelude + source);
  if (const auto found = cache.find(key)) return found->cubin;

  const test::TemporaryFolder folder;
  test::write_file(folder / "kernel.cpp", source);
  const test::Outcome outcome = test::run_shell(fmt::format(
      "{} -I'{}' '{}' -o '{}'", command, headers, folder / "kernel.cpp", folder / "kernel.so"));
  if (outcome.status != 0)
    tj::fail({}, "the host compiler rejected the kernel:\n{}", outcome.errors.substr(0, 3000));
  tj::runtime::Binary binary;
  binary.cubin = test::read_file(folder / "kernel.so");
  cache.store(key, binary);
  return binary.cubin;
}

Entry compile_for_host(const std::string& cuda, const std::string& symbol) {
  static std::mutex mutex;
  static llvm::StringMap<Entry> compiled;
  if (const std::lock_guard lock(mutex); const Entry entry = compiled.lookup(cuda)) return entry;
  const test::TemporaryFolder folder;
  test::write_file(folder / "kernel.so", build(fmt::format(R"(#include "prelude.inc"
{}
extern "C" void run(simulated::Machine* on, void** parameters) {{ machine = on; call_with(tj::{}, parameters); }}
)",
                                                           cuda, symbol)));
  void* library = dlopen((folder / "kernel.so").c_str(), RTLD_NOW);
  if (!library) tj::fail({}, "the host cannot load the kernel: {}", dlerror());
  const std::lock_guard lock(mutex);
  return compiled[cuda] = reinterpret_cast<Entry>(dlsym(library, "run"));
}

void check_tensor_map(const tj::runtime::TensorMapFields& map) {
  bool valid = map.rank >= 1 && map.rank <= 5 &&
               reinterpret_cast<std::uintptr_t>(map.base) % 16 == 0 &&
               map.box[0] * map.element_bytes % 16 == 0 &&
               (!map.swizzle || map.box[0] * map.element_bytes == map.swizzle);
  for (int axis = 0; valid && axis < map.rank; ++axis)
    valid =
        map.extents[axis] > 0 && map.extents[axis] <= 1ULL << 32 && map.box[axis] > 0 &&
        map.box[axis] <= 256 &&
        (axis == 0 || (map.byte_strides[axis] % 16 == 0 && map.byte_strides[axis] < 1ULL << 40));
  if (!valid) tj::fail({}, "the driver would refuse this tensor map");
}

/// From the CUDA programming guide, and not from the compiler's table.
int shared_limit(int sm) {
  return 1024 * (sm == 75 ? 64 : sm == 80 || sm == 87 ? 163 : sm >= 90 && sm < 120 ? 227 : 99);
}

/// The registers a thread that `__launch_bounds__(threads, blocks)` leaves; 0 without `blocks`.
int registers_at_launch(llvm::StringRef cuda) {
  llvm::StringRef bounds = cuda.split("__launch_bounds__(").second;
  int threads = 0, blocks = 0;
  if (bounds.consumeInteger(10, threads) || !bounds.consume_front(", ") ||
      bounds.consumeInteger(10, blocks))
    return 0;
  return std::min(65536 / (threads * blocks), 255) / 8 * 8;
}

class HostKernel : public tj::detail::Executable {
public:
  HostKernel(std::shared_ptr<tj::runtime::Variant> variant, const Edit& edit)
      : variant_(std::move(variant)), lowered_(variant_->lowered()),
        launches_(lowered_.cuda.size()) {
    const tj::codegen::LaunchConfig& config = lowered_.config;
    // Under `as_sm` this is another GPU than the device.
    sm_ = variant_->request().target.capability;
    if (config.shared_bytes > shared_limit(sm_) || config.threads > 1024)
      tj::fail({}, "sm_{} cannot launch {} threads with {} bytes of shared memory", sm_,
               config.threads, config.shared_bytes);
    if (const int max_sm = variant_->options().max_sm) sm_ = std::min(sm_, max_sm);
    const std::string cuda = edit ? edit(lowered_.cuda) : lowered_.cuda;
    registers_ = registers_at_launch(cuda);
    entry_ = compile_for_host(cuda, lowered_.symbol);
  }

  void launch(void*, const tj::runtime::Launch& launch) override {
    static std::mutex one_machine;
    const std::lock_guard lock(one_machine);
    const tj::codegen::LaunchConfig& config = lowered_.config;
    tj::runtime::PackedParameters parameters(
        config, launch, [](void* map, const tj::runtime::TensorMapFields& fields) {
          static_assert(sizeof fields <= 128);
          check_tensor_map(fields);
          std::memcpy(map, &fields, sizeof fields);
        });
    // Few enough that a persistent kernel has to loop.
    constexpr int resident_blocks = 2;
    Setup setup{tj::runtime::blocks_to_launch(config.grid, launch, resident_blocks),
                config.threads,
                config.grid.cluster,
                config.shared_bytes,
                sm_,
                registers_,
                static_cast<Order>(launches_++ % 3),
                {}};
    for (const tj::Argument& argument : launch.arguments)
      if (const tj::Tensor* tensor = tj::detail::Access::tensor(argument)) {
        const auto [first, end] = tj::runtime::addresses_of(*tensor);
        setup.spans.emplace_back(std::bit_cast<const char*>(first),
                                 std::bit_cast<const char*>(end));
      }
    for (const tj::Argument& argument : launch.arguments)
      if (const tj::detail::List* list = tj::detail::Access::list(argument))
        for (const auto& [first, end] : list->spans)
          setup.spans.emplace_back(std::bit_cast<const char*>(first),
                                   std::bit_cast<const char*>(end));
    if (const auto& [memory, offsets, shares] = launch.workspace; memory)
      setup.spans.emplace_back(reinterpret_cast<const char*>(memory),
                               reinterpret_cast<const char*>(memory) + offsets.back());
    Simulator simulator(std::move(setup));
    simulator.run([&] { entry_(&simulator, parameters.pointers()); });
  }

private:
  std::shared_ptr<tj::runtime::Variant> variant_;
  const tj::codegen::Lowered& lowered_;
  /// Picks the order of threads. It starts from the text, so that a test fails alone as it does
  /// among others.
  size_t launches_;
  int sm_ = 0, registers_ = 0;
  Entry entry_ = nullptr;
};

class HostBackend : public tj::runtime::CpuBackend {
public:
  HostBackend(std::string arch, Edit edit) : arch_(std::move(arch)), edit_(std::move(edit)) {}
  std::string name() const override { return "the host harness"; }
  std::string arch() const override { return arch_; }
  /// So few that small problems get the tiles of large ones.
  int sms() const override { return 3; }
  std::unique_ptr<tj::detail::Executable>
  prepare(std::shared_ptr<tj::runtime::Variant> variant) override {
    return std::make_unique<HostKernel>(std::move(variant), edit_);
  }

private:
  std::string arch_;
  Edit edit_;
};

} // namespace

tj::Device host_device(const std::string& arch, Edit edit) {
  static std::deque<HostBackend> backends;
  return tj::detail::Access::device(backends.emplace_back(arch, std::move(edit)));
}

} // namespace simulated
