// What the report owns up to.
#include "support/testing.h"

namespace {

using namespace test;

TEST_CASE("local memory is reported when nothing is spilled") {
  const tj::CudaFunction<float(float)> lookup(R"(
      float table[1000];
      for (int i = 0; i < x0; ++i) table[i] = x0 * i;
      return table[int(x0) / 2];)",
                                              [](float) { return 0; });
  const tj::Kernel kernel("k", [&](View x) { tj::store(x, {0}, lookup(tj::load(x, {0}, {32}))); });
  const tj::Report report = kernel.compile("sm_90a", counting({32})).report();
  CHECK(report.spill_bytes == 0);
  CHECK(report.local_bytes >= 4000);
  CHECK_CONTAINS(report.text(), fmt::format("{} bytes of local memory", report.local_bytes));
}

TEST_CASE("a sort's trips through shared memory are told, and scalar loads are not") {
  const tj::Kernel kernel("k", [](View x, View start) {
    tj::store(x, {0}, tj::sort(tj::load(x, {tj::load(start, {0}, {})}, {8192}), 0));
  });
  const std::string text =
      kernel.compile({"sm_90a", {1}}, counting({8192}), counting({1}, tj::i32)).report().text();
  CHECK_CONTAINS(text, "bytes of shared memory [");
  CHECK_CONTAINS(text, "load of argument 0");
  CHECK(!contains(text, "argument 1"));
  CHECK(!contains(text, "exchange nothing"));
}

TEST_CASE("the report of a call has each kernel, its line, and the user's names") {
  const auto body = [](View x, View out) { tj::store(out, {0}, tj::load(x, {0}, {64})); };
  const Tensor x = counting({64}), out = poisoned({64});
  const tj::Temporary between(device(), {64}, tj::f32);
  const int line = __LINE__ + 1;
  const tj::Call first(tj::Kernel("first", body), {1}, x, between);
  const tj::Call second(tj::Kernel("second", body), {1}, between, out);
  const tj::Report report =
      second.preceded_by(first).named({{"result", out}}).compile("sm_80").report();
  CHECK(report.kernel == "second");
  size_t at = 0;
  for (const std::string& part : std::vector<std::string>{
           fmt::format("\"first\" for sm_80, called at reports.cpp:{}", line), "load of argument 0",
           "store of a temporary", "\"second\"", "load of a temporary", "store of result"})
    CHECK_MESSAGE((at = report.text().find(part, at)) != std::string::npos, part, report);
}

TEST_CASE("an access in a helper names the caller's line too") {
  tj::Report report;
  tj::AccessReport& access = report.accesses.emplace_back();
  access.location = {"helper.h", 3};
  access.caller = {"main.cpp", 40};
  CHECK_CONTAINS(report.text(), "helper.h:3 (from main.cpp:40)");
}

} // namespace
