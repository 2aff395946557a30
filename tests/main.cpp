// doctest's main, with one more flag: --device=cpu, host or gpu.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "host/host_device.h"
#include "support/testing.h"

namespace {

std::optional<tj::Device> chosen;
/// What CTest shows as "Skipped".
constexpr int skipped = 77;

} // namespace

tj::Device test::device() { return chosen.value_or(tj::Device::cpu()); }

int main(int argc, char** argv) {
  for (const std::string_view flag : std::span(argv, argc)) {
    if (flag == "--device=host") chosen = simulated::host_device();
    if (flag != "--device=gpu") continue;
    if (tj::Device::cuda_count() == 0) {
      const char* required = std::getenv("TILEJIT_REQUIRE_GPU");
      const bool fails = required && std::string_view(required) == "1";
      fmt::print("There is no GPU, so these tests {}.\n",
                 fails ? "fail: TILEJIT_REQUIRE_GPU is set" : "are skipped");
      return fails ? 1 : skipped;
    }
    chosen = tj::Device::cuda(0);
  }
  return doctest::Context(argc, argv).run();
}
