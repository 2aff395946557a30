// The host harness catches the faults that it is there for.
#include "host/host_device.h"
#include "support/references.h"
#include "tilejit/kernels.h"

#include <regex>

namespace {

using namespace test;

/// What goes wrong when the generated text has `pattern` replaced.
std::string fault(const std::string& pattern, const std::string& replacement, bool multiplies) {
  const tj::Device device = simulated::host_device("sm_90a", [=](const std::string& text) {
    std::string edited = std::regex_replace(text, std::regex(pattern), replacement,
                                            std::regex_constants::format_first_only);
    REQUIRE((edited != text || pattern == replacement));
    return edited;
  });
  const auto on_device = [&](const Tensor& x) {
    return Tensor::from_host(device, numbers(x), x.shape(), x.dtype());
  };
  const Tensor a = on_device(matrix(64, 512, tj::f16)), b = on_device(matrix(512, 64, tj::f16));
  const Tensor out = on_device(multiplies ? poisoned({64, 64}) : poisoned({512, 64}, tj::f16));
  const tj::kernels::Call call =
      multiplies ? tj::kernels::matmul(a, b, out, {64, 64, 64}).with({.stages = 2})
                 : tj::kernels::transpose(a, out);
  if (std::string error = error_of([&] { call.launch(device.stream()); }); error != "no error")
    return error;
  return mismatch(numbers(out), multiplies ? product(a, b) : numbers(a.permute({1, 0})), 1e-4);
}

TEST_CASE("the unchanged text passes") {
  CHECK(fault("tid", "tid", false) == "");
  CHECK(fault("tid", "tid", true) == "");
}

TEST_CASE("a removed barrier") {
  CHECK_CONTAINS(fault(R"(  sync_threads<\d+>\(\);)", "", false), "a race in shared memory");
}

TEST_CASE("a wrong swizzle") {
  CHECK_CONTAINS(fault(R"((a = descriptor.*), 128\))", "$1, 64)", true), "wrong");
  CHECK_CONTAINS(fault(R"((store_shared<\d>\([^;]*) \^ )", "$1 | ", false),
                 "a race in shared memory");
}

TEST_CASE("a missing wait, fence or release") {
  CHECK_CONTAINS(fault(R"(  wgmma_wait<1>\(\);)", "", true), "wrong");
  CHECK_CONTAINS(fault(R"(fence_async\(\);\s*__syncwarp)", "__syncwarp", true), "not fenced");
  CHECK_CONTAINS(fault(R"(ring0.release\(.*\);)", "", true), "deadlock");
}

TEST_CASE("a misaligned or stray access") {
  CHECK_CONTAINS(fault("first = arg0", "first = arg0 + 1", false), "misaligned");
  CHECK_CONTAINS(fault("first = arg0", "first = arg0 + 8", false), "outside every tensor");
}

} // namespace
