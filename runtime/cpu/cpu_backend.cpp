#include "cpu/cpu_backend.h"

#include "cpu/interpreter.h"
#include "cpu/poisoned_memory.h"
#include "environment.h"
#include "notice.h"

#include <chrono>
#include <cstring>

namespace tilejit::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// Only large tiles exhaust shared memory, so other kernels are spared the compile.
void check_fit(Variant& variant) {
  bool has_large_tile = false;
  ir::walk(*variant.function().body, [&](const ir::Op& op) {
    for (const ir::Value* operand : op.operands)
      has_large_tile |= operand->type.is_distributed() &&
                        operand->type.size() * size_of(operand->type.dtype) >= 16 << 10;
  });
  if (!has_large_tile || !wants_notice(Notice::fit)) return;
  try {
    variant.lowered();
  } catch (const Error& error) {
    notice(variant.function().at, Notice::fit,
           "kernel {} runs on the interpreter, but would not on a GPU: {}",
           in_quotes(variant.function().name), error.what());
  }
}

class Interpreted : public detail::Executable {
public:
  explicit Interpreted(std::shared_ptr<Variant> variant) : variant_(std::move(variant)) {}

  void launch(void*, const Launch& launch) override {
    // It runs the program as written, all in the first kernel.
    if (variant_->request().tiling.phase == codegen::Tiling::Phase::combine) return;
    Launch written = launch;
    written.grid = launch.flat_grid.value_or(launch.grid);
    interpret(variant_->function(), written, variant_->options().check_races);
  }

private:
  std::shared_ptr<Variant> variant_;
};

} // namespace

std::string CpuBackend::arch() const {
  const std::string chosen = environment("TILEJIT_ARCH");
  return chosen.empty() ? "sm_90a" : chosen;
}

std::vector<Device::Attribute> CpuBackend::attributes() const {
  const codegen::Target typical = codegen::Target::named(arch());
  return {{"MultiprocessorCount", typical.sms},
          {"MaxSharedMemoryPerBlockOptin", typical.shared_per_block}};
}

std::shared_ptr<void> CpuBackend::allocate(size_t bytes, Location at) {
  std::shared_ptr<void> memory = poisoned_memory(bytes);
  if (!memory) fail(at, "out of memory: cannot allocate {} bytes on the host", bytes);
  return memory;
}

void CpuBackend::copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

void CpuBackend::fill_on(void*, void* to, std::uint8_t byte, size_t bytes) {
  std::memset(to, byte, bytes);
}

std::shared_ptr<void> CpuBackend::record(void*) {
  return std::make_shared<Clock::time_point>(Clock::now());
}

double CpuBackend::seconds_between(void* start, void* stop) {
  return std::chrono::duration<double>(*static_cast<Clock::time_point*>(stop) -
                                       *static_cast<Clock::time_point*>(start))
      .count();
}

std::unique_ptr<detail::Executable> CpuBackend::prepare(std::shared_ptr<Variant> variant) {
  check_fit(*variant);
  return std::make_unique<Interpreted>(std::move(variant));
}

} // namespace tilejit::runtime
