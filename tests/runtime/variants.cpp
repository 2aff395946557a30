// Variants, dumps and the variables that control them.
#include "support/testing.h"

#include <unistd.h>

#include <atomic>
#include <clocale>
#include <set>
#include <thread>

namespace {

using namespace test;

tj::Kernel doubling(const std::string& name = "twice", double factor = 2) {
  return {name, [=](View x, View out) {
            tj::store(out, {tj::bid(0)}, tj::load(x, {tj::bid(0)}, {128}) * factor);
          }};
}

std::string stderr_of(const std::function<void()>& action) {
  Capture capture(STDERR_FILENO);
  action();
  return capture.finish();
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_CASE("a thousand sizes make a handful of compiles") {
  const TemporaryFolder folder;
  const ScopedVariable what("TILEJIT_DUMP", "cuda"), where("TILEJIT_DUMP_DIR", folder.path());
  const tj::Kernel kernel = doubling();
  const Tensor x = counting({1000}), out = poisoned({1000});
  for (int n = 1; n <= 1000; ++n)
    kernel.launch(stream(), {tj::cdiv(n, 128)}, x.slice(0, 0, n), out.slice(0, 0, n));
  CHECK_VALUES(out, generate(1000, [](int64_t i) { return 2 * i; }));
  std::set<std::string> texts;
  for (const std::string& file : folder.files()) texts.insert(read_file(file));
  CHECK((!texts.empty() && texts.size() <= 5));
}

TEST_CASE("each dump comes once a variant") {
  const Tensor x = counting({8}), out = poisoned({8});
  const auto twice = [&] {
    const tj::Kernel kernel = doubling();
    return stderr_of([&] {
      kernel.launch(stream(), {1}, x, out);
      kernel.launch(stream(), {1}, x, out);
    });
  };
  CHECK(twice() == "");
  {
    const ScopedVariable logs("CUDA_TILE_LOGS", "CUTILEIR");
    const std::string text = twice();
    for (const char* op : {"make_tensor_view", "make_partition_view"})
      CHECK(occurrences(text, op) == 2);
    CHECK(occurrences(text, "tile_load") == 1);
  }
  const ScopedVariable all("TILEJIT_DUMP", "passes, cuda,ptx,report");
  const std::string text = twice();
  for (const char* part :
       {"// after assign_layouts", "__global__", ".entry tj_twice", "blocks an SM"})
    CHECK(occurrences(text, part) == 1);
}

TEST_CASE("dump files stay in their folder, whatever the kernel's name") {
  const TemporaryFolder folder;
  const ScopedVariable what("TILEJIT_DUMP", "ir,cuda"), where("TILEJIT_DUMP_DIR", folder.path());
  CHECK(stderr_of([] { doubling("../a b\"c").compile("sm_80", counting({8}), counting({8})); }) ==
        "");
  REQUIRE(folder.files().size() == 2);
  CHECK_CONTAINS(folder.files()[0], "/___a_b_c-");
  CHECK_CONTAINS(read_file(folder.files()[0]), "for sm_80");
}

TEST_CASE("line information names the user's lines, on request") {
  const auto ptx = [](const tj::Kernel& kernel) {
    return kernel.compile("sm_90a", counting({8}), counting({8})).ptx();
  };
  CHECK(!contains(ptx(doubling()), ".loc"));
  const int line = __LINE__ + 1;
  const auto body = [](View x, View out) { tj::store(out, {0}, tj::load(x, {0}, {8})); };
  const std::string text = ptx(tj::Kernel("lines", body, {.line_info = true}));
  CHECK_CONTAINS(text, "runtime/variants.cpp\"");
  CHECK_CONTAINS(text, fmt::format(" {} ", line));
  const ScopedVariable on("TILEJIT_LINE_INFO", "on");
  CHECK_CONTAINS(ptx(doubling()), ".loc");
}

TEST_CASE("variables with wrong values are named") {
  const auto launch = [] { doubling().launch(stream(), {1}, counting({8}), counting({8})); };
  const auto error_with = [](const char* name, const char* value,
                             const std::function<void()>& action) {
    const ScopedVariable variable(name, value);
    return error_of(action);
  };
  CHECK_CONTAINS(error_with("TILEJIT_DUMP", "ir,sass", launch), "TILEJIT_DUMP has \"sass\"");
  CHECK_CONTAINS(error_with("TILEJIT_REGROUP", "maybe", launch), "takes on or off");
  CHECK_CONTAINS(error_with("TILEJIT_DEVICE", "gpu", tj::Device::best), "takes cpu or cuda:N");
  CHECK_CONTAINS(error_with("TILEJIT_DEVICE", "cuda:99", tj::Device::best), "no GPU");
  const ScopedVariable cpu("TILEJIT_DEVICE", "cpu"), arch("TILEJIT_ARCH", "sm_86");
  CHECK(tj::Device::best() == tj::Device::cpu());
  CHECK(tj::Device::best().arch() == "sm_86");
}

TEST_CASE("a GPU that does not exist is refused") {
  const tj::Kernel nothing("nothing", [] {});
  for (const char* arch : {"sm_999", "sm_91", "sm_999a"})
    check_error("is no GPU that tilejit or NVRTC knows", [&] { nothing.compile(arch); });
}

TEST_CASE("a constant that keeps changing, and a kernel that fits no GPU, get notices") {
  const tj::Stream cpu = tj::Device::cpu().stream();
  const Tensor x = Tensor::zeros(cpu, {512}, tj::f32);
  const tj::Kernel step("step", [](View x, int, int i) { tj::store(x, {0}, i); });
  const tj::Kernel big("big", [](View x) {
    const Tile a = tj::broadcast_to(tj::load(x, {0}, {512}), {256, 512});
    tj::store(x, {0}, tj::sum(tj::mma(a, tj::transpose(a), tj::zeros({256, 256}, tj::f32))));
  });
  tj::set_notices("variants=error,fit=error");
  for (int i = 1; i < 24; ++i) step.launch(cpu, {1}, x, 0, i);
  const std::string many = error_of([&] { step.launch(cpu, {1}, x, 0, 24); });
  const std::string large = error_of([&] { big.launch(cpu, {1}, x); });
  tj::set_notices("");
  for (const char* part : {"argument 2, which has had 24", "tj::Scalar"})
    CHECK_CONTAINS(many, part);
  for (const char* part : {"would not on a GPU", "use smaller tiles"}) CHECK_CONTAINS(large, part);
}

TEST_CASE("kernels of one name with different captured constants stay apart") {
  for (const double factor : {2, 3}) {
    const Tensor out = poisoned({2});
    doubling("same", factor).launch(stream(), {1}, counting({2}), out);
    CHECK_VALUES(out, {0, factor});
  }
}

TEST_CASE("a locale with a decimal comma changes nothing") {
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\3"; }
  };
  const auto text = [] {
    return doubling("k", 1234.5).compile("sm_90a", counting({2}), counting({2})).cuda();
  };
  const std::string plain = text();
  const std::locale before = std::locale::global(std::locale(std::locale(), new Comma));
  std::setlocale(LC_ALL, "de_DE.UTF-8");
  CHECK(text() == plain);
  std::locale::global(before);
  CHECK_CONTAINS(plain, "1234.5f");
}

TEST_CASE("eight threads launch one cold kernel") {
  std::atomic<int> traces = 0;
  const tj::Kernel kernel("shared", [&](View out, tj::Scalar<int> i) {
    ++traces;
    tj::store(out, {i}, i * 3);
  });
  const Tensor out = poisoned({8}, tj::i32);
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&, i] { kernel.launch(stream(), {1}, out, i); });
  for (std::thread& thread : threads) thread.join();
  CHECK(traces == 1);
  CHECK_VALUES(out, generate(8, [](int64_t i) { return 3 * i; }));
}

} // namespace
