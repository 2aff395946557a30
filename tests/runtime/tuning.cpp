#include "support/testing.h"
#include "tilejit/kernels.h"
#include "tuning/describe.h"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

namespace {

using namespace test;

/// Adds x into `total`, after as much needless work as `waste` says.
const tj::Kernel accumulate("accumulate", [](View x, View total, int tile, int waste) {
  // A tile of 48 makes the candidate that does not compile.
  const Tile values = tj::load(x, {tj::bid(0)}, {tile == 48 ? 0 : tile});
  Tile noise = values;
  for (const Tile i : tj::range(waste)) noise = tj::sin(noise + i);
  tj::atomic_add(total, {0}, tj::sum(tj::where(noise < 1e9, values, 0)));
});

std::vector<tj::Call> candidates_for(const Tensor& x, const Tensor& total) {
  std::vector<tj::Call> calls;
  for (const auto& [tile, waste] : {std::pair(64, 3000), {48, 0}, {32, 0}, {64, 2000}})
    calls.emplace_back(accumulate, tj::Grid(tj::cdiv(x.size(), tile)), x, total, tile, waste);
  return calls;
}

tj::Tuning tune_accumulate(const std::string& file, int64_t size = 100) {
  return tj::tune(device(), candidates_for(counting({size}), tensor({0})), file);
}

TEST_CASE("the tuner picks the fastest, skips what fails, and leaves the tensors alone") {
  const Tensor x = counting({100}), total = tensor({7});
  const tj::Tuning tuning = tj::tune(device(), candidates_for(x, total));
  CHECK(tuning.index == 2);
  REQUIRE(tuning.trials.size() == 4);
  CHECK_CONTAINS(tuning.trials[1].failure, "must be positive");
  CHECK(tuning.trials[0].seconds > tuning.trials[2].seconds);
  CHECK_VALUES(total, {7});
  for (const double launches : {1, 2}) {
    tuning.best.launch(stream());
    CHECK_VALUES(total, {7 + 4950 * launches});
  }
}

TEST_CASE("the tuner's copies keep their overlaps and alignment, and so their variant") {
  int traces = 0;
  const tj::Kernel shift("shift", [&](View from, View to) {
    ++traces;
    tj::store(to, {0}, tj::load(from, {0}, {64}));
  });
  const Tensor x = counting({64});
  const tj::Call call(shift, {1}, x.slice(0, 1, 40), x.slice(0, 63, 10, -1));
  CHECK(tj::tune(device(), {call}).trials[0].failure == "");
  CHECK(traces == 1);
  CHECK_VALUES(x, numbers(counting({64})));
}

TEST_CASE("the tuner takes options, and calls of several kernels") {
  const Tensor a = random({64, 256}, tj::f16), b = random({256, 64}, tj::f16),
               out = poisoned({64, 64});
  const tj::Call whole = tj::kernels::matmul(a, b, out, {64, 64, 64});
  const tj::Tuning tuning = tj::tune(device(), {whole.with({.stages = 2}), whole.with({.warps = 8}),
                                                tj::kernels::matmul(a, b, out, {64, 64, 64, 2})});
  for (const tj::Trial& trial : tuning.trials) CHECK((trial.failure.empty() && trial.seconds > 0));
  CHECK_VALUES(out, Numbers(out.size(), poison(tj::f32)));
}

TEST_CASE("options reach every kernel of a call, and its key is still that of version 1") {
  const tj::Kernel nothing("nothing", [] {});
  const tj::Call chain = tj::Call(nothing, {1}).preceded_by({nothing.with({.stages = 2}), {2}});
  CHECK(tj::runtime::describe_problem(device(), {chain.with({.warps = 2})}).candidates[0] ==
        "nothing() grid=2x1x1 stages=2; nothing() grid=1x1x1 warps=2");
  for (const tj::CompiledKernel& built : chain.with({.warps = 2}).compile_all("sm_80"))
    CHECK_CONTAINS(built.cuda(), "__launch_bounds__(64");
}

TEST_CASE("tuning nothing, or nothing that runs, is an error") {
  const tj::Call broken = candidates_for(counting({8}), tensor({0}))[1];
  check_error("no candidates", [] { tj::tune(device(), {}); });
  check_error("none of the 2 candidates runs; the first fails with", [&] {
    tj::tune(device(), {broken, broken});
  });
}

TEST_CASE("choices are saved for each problem, also by tuners that run at once") {
  const TemporaryFolder folder;
  const std::string file = folder / "below/choices.json";
  {
    std::vector<std::jthread> tuners;
    for (const int64_t size : {96, 100, 104, 108})
      tuners.emplace_back([&, size] {
        tj::tune(tj::Device::cpu(), {tj::Call(tj::Kernel("empty", [](int) {}), {1}, size)}, file);
      });
  }
  for (const int64_t size : {96, 100, 104, 108})
    CHECK_CONTAINS(read_file(file), fmt::format("empty({})", size));
  CHECK(!tune_accumulate(file).trials.empty());
  const tj::Tuning again = tune_accumulate(file);
  CHECK((again.index == 2 && again.trials.empty()));
  CHECK(!tune_accumulate(file, 101).trials.empty());
}

// Every later release must find this choice.
constexpr const char* version_1 =
    R"({"format": "tilejit tuning", "version": 1, "note": "mine", "choices": {
  "1389fce3ea350a18b8dff64aac8bac3cf8bae2e8ff830ad7119b93e536f5e9ee": {"index": INDEX}}})";

TEST_CASE("a file of version 1 is followed, and what else it holds is kept") {
  const TemporaryFolder folder;
  const std::string file = folder / "choices.json";
  const auto tuned = [&](char index) {
    std::string text = version_1;
    write_file(file, "\xEF\xBB\xBF" + text.replace(text.find("INDEX"), 5, 1, index));
    const tj::Device cpu = tj::Device::cpu();
    return tj::tune(
        cpu, candidates_for(Tensor::zeros(cpu, {100}, tj::f32), Tensor::zeros(cpu, {1}, tj::f32)),
        file);
  };
  CHECK(tuned('3').index == 3);
  CHECK_CONTAINS(error_of([&] { tuned('4'); }), "needs an \"index\" from 0 to 3");
  // The saved candidate no longer compiles.
  CHECK(tuned('1').index == 2);
  CHECK_CONTAINS(read_file(file), "\"note\": \"mine\"");
}

TEST_CASE("a file that cannot be understood is named, and left as it is") {
  const TemporaryFolder folder;
  const std::string file = folder / "choices.json";
  for (const auto& [text, reason] :
       {std::pair(R"({"format": "tilejit tuning", "version": 2, "choices": {}})",
                  "needs a newer tilejit"),
        {R"({"format": "tilejit tuning", "version": 1})", "has no \"choices\""},
        {R"({"format": "tilejit tuning", "vers)", "is not JSON"},
        {"[1, 2]", "is not one that tilejit wrote"}}) {
    write_file(file, text);
    CHECK_CONTAINS(error_of([&] { tune_accumulate(file); }), reason);
    CHECK(read_file(file) == text);
  }
  for (const char* level : {"[", R"({"]}\"":)"}) {
    std::string deep;
    for (int i = 0; i < 200'000; ++i) deep += level;
    write_file(file, deep);
    CHECK_CONTAINS(error_of([&] { tune_accumulate(file); }), "is nested more than 100 deep");
  }
  CHECK_CONTAINS(error_of([&] { tune_accumulate(folder.path()); }), "cannot be read");
}

TEST_CASE("a choice that cannot be saved is still returned") {
  Capture errors(STDERR_FILENO);
  CHECK(tune_accumulate("/proc/self/choices.json").index == 2);
  CHECK_CONTAINS(errors.finish(), "the choice is not saved");
}

TEST_CASE("progress shows on a terminal, and nowhere else") {
  Capture errors(STDERR_FILENO);
  tune_accumulate("");
  CHECK(errors.finish() == "");

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((terminal >= 0 && unlockpt(terminal) == 0));
  Capture restores_stderr(STDERR_FILENO);
  const int screen = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
  dup2(screen, STDERR_FILENO);
  close(screen);
  tune_accumulate("");
  restores_stderr.finish();
  const std::string shown = [&] {
    std::string text;
    for (char c = 0; read(terminal, &c, 1) == 1;) text += c;
    return text;
  }();
  close(terminal);
  CHECK_CONTAINS(shown, "compiling candidates, 4 of 4");
  CHECK_CONTAINS(shown, "timing candidates, 1 of 4");
}

} // namespace
