// doctest's main, with one more flag: --device=cpu, host or gpu. The host harness simulates the
// target that TILEJIT_ARCH names.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "host/host_device.h"
#include "support/testing.h"

namespace {

std::optional<tj::Device> chosen;
/// What CTest shows as "Skipped".
constexpr int skipped = 77;
bool matched_nothing = false;

struct EmptyRunListener : doctest::IReporter {
  explicit EmptyRunListener(const doctest::ContextOptions&) {}
  void test_run_end(const doctest::TestRunStats& run) override {
    matched_nothing = run.numTestCasesPassingFilters == 0;
  }
  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_case_start(const doctest::TestCaseData&) override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_end(const doctest::CurrentTestCaseStats&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData&) override {}
  void log_message(const doctest::MessageData&) override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}
};
REGISTER_LISTENER("empty run", 0, EmptyRunListener);

} // namespace

tj::Device test::device() { return chosen.value_or(tj::Device::cpu()); }

int main(int argc, char** argv) {
  for (const std::string_view flag : std::span(argv, argc)) {
    if (flag == "--device=host") chosen = simulated::host_device(tj::Device::cpu().arch());
    if (flag.starts_with("--device=") && !chosen && flag != "--device=cpu" &&
        flag != "--device=gpu") {
      fmt::print("--device takes cpu, host or gpu.\n");
      return 1;
    }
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
  const int status = doctest::Context(argc, argv).run();
  if (matched_nothing) fmt::print("No test matches the filter.\n");
  return matched_nothing ? 1 : status;
}
