#include "cpu/cpu_backend.h"

#include "cpu/interpreter.h"
#include "environment.h"

#include <cstring>

namespace tilejit::runtime {
namespace {

class Interpreted : public detail::Executable {
public:
  explicit Interpreted(std::shared_ptr<Variant> variant) : variant_(std::move(variant)) {}

  void launch(void*, const Launch& launch) override {
    interpret(variant_->function(), launch, variant_->options().check_races);
  }

private:
  std::shared_ptr<Variant> variant_;
};

} // namespace

std::string CpuBackend::arch() const {
  const std::string chosen = environment("TILEJIT_ARCH");
  return chosen.empty() ? "sm_90a" : chosen;
}

std::shared_ptr<void> CpuBackend::allocate(size_t bytes, Location at) {
  // Aligned as a GPU's allocations are, so that launches find the same facts.
  void* memory = nullptr;
  if (posix_memalign(&memory, 256, bytes) != 0)
    fail(at, "out of memory: cannot allocate {} bytes on the host", bytes);
  return {memory, std::free};
}

void CpuBackend::copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

void CpuBackend::clear(void* to, size_t bytes) { std::memset(to, 0, bytes); }

std::unique_ptr<detail::Executable> CpuBackend::prepare(std::shared_ptr<Variant> variant) {
  return std::make_unique<Interpreted>(std::move(variant));
}

} // namespace tilejit::runtime
