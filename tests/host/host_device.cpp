#include "host/host_device.h"

#include "cpu/cpu_backend.h"
#include "host/simulator.h"
#include "support/files.h"

#include <llvm/ADT/StringMap.h>

#include <dlfcn.h>

#include <cstring>

namespace simulated {
namespace {

namespace tj = tilejit;
using Entry = void (*)(Machine*, void**);

Entry compile_for_host(const std::string& cuda, const std::string& symbol) {
  static llvm::StringMap<Entry> compiled;
  Entry& entry = compiled[cuda];
  if (entry) return entry;
  const test::TemporaryFolder folder;
  test::write_file(folder / "kernel.cpp", fmt::format(R"(#include "prelude.inc"
{}
extern "C" void run(simulated::Machine* on, void** parameters) {{ machine = on; call_with(tj::{}, parameters); }}
)",
                                                      cuda, symbol));
  const test::Outcome outcome =
      test::run_shell(fmt::format("'{}' -std=c++20 -w -ffp-contract=off -fno-exceptions -shared "
                                  "-fPIC -nostdlib -I'{}' '{}' -o '{}'",
                                  TILEJIT_HOST_COMPILER, TILEJIT_SOURCE_DIR "/tests/host",
                                  folder / "kernel.cpp", folder / "kernel.so"));
  void* library = outcome.status == 0 ? dlopen((folder / "kernel.so").c_str(), RTLD_NOW) : nullptr;
  if (!library)
    tj::fail({}, "the host compiler rejected the kernel:\n{}",
             outcome.status ? outcome.errors.substr(0, 3000) : dlerror());
  return entry = reinterpret_cast<Entry>(dlsym(library, "run"));
}

void check_tensor_map(const tj::runtime::TensorMapFields& map) {
  bool valid = reinterpret_cast<std::uintptr_t>(map.base) % 16 == 0 &&
               map.box[0] * map.element_bytes % 16 == 0 && map.box[0] * map.element_bytes <= 128;
  for (int axis = 0; axis < map.rank; ++axis)
    valid = valid && map.extents[axis] > 0 && map.box[axis] <= 256 &&
            (axis == 0 || map.byte_strides[axis] % 16 == 0);
  if (!valid) tj::fail({}, "the driver would refuse this tensor map");
}

class HostKernel : public tj::detail::Executable {
public:
  HostKernel(std::shared_ptr<tj::runtime::Variant> variant, const Edit& edit)
      : variant_(std::move(variant)), lowered_(variant_->lowered()),
        entry_(compile_for_host(edit ? edit(lowered_.cuda) : lowered_.cuda, lowered_.symbol)) {}

  void launch(void*, const tj::runtime::Launch& launch) override {
    const tj::codegen::LaunchConfig& config = lowered_.config;
    tj::runtime::PackedParameters parameters(
        config, launch, [](void* map, const tj::runtime::TensorMapFields& fields) {
          static_assert(sizeof fields <= 128);
          check_tensor_map(fields);
          std::memcpy(map, &fields, sizeof fields);
        });
    // Few enough that a persistent kernel has to loop.
    constexpr int resident_blocks = 2;
    static int launches = 0;
    Setup setup{tj::runtime::blocks_to_launch(config.grid, launch, resident_blocks),
                config.threads,
                config.grid.cluster,
                config.shared_bytes,
                static_cast<Order>(launches++ % 3),
                {}};
    for (const tj::Argument& argument : launch.arguments)
      if (const tj::Tensor* tensor = tj::detail::Access::tensor(argument)) {
        const auto [first, end] = tj::runtime::addresses_of(*tensor);
        setup.spans.emplace_back(std::bit_cast<const char*>(first),
                                 std::bit_cast<const char*>(end));
      }
    Simulator simulator(std::move(setup));
    simulator.run([&] { entry_(&simulator, parameters.pointers()); });
  }

private:
  std::shared_ptr<tj::runtime::Variant> variant_;
  const tj::codegen::Lowered& lowered_;
  Entry entry_;
};

class HostBackend : public tj::runtime::CpuBackend {
public:
  HostBackend(std::string arch, Edit edit) : arch_(std::move(arch)), edit_(std::move(edit)) {}
  std::string name() const override { return "the host harness"; }
  std::string arch() const override { return arch_; }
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
