// Runs random programs on the device under test and on the interpreter.
#include "fuzz/generators/program.h"
#include "fuzz/seeds.h"

namespace {

using namespace test;
using fuzz::Program;

/// How the device differs from the interpreter, and the program; empty if it does not.
std::string difference(const Program& program, std::vector<int>* steps = nullptr) {
  const fuzz::Trial expected = general_trial(program, tj::Device::cpu(), steps);
  const std::string wrong = run_both(general_trial(program, device()), expected);
  return wrong.empty() ? ""
                       : fmt::format("seed {}: {}\n{}", program.seed, wrong, *expected.listing);
}

/// Leaves out every step that the failure does not need.
std::string shrunk(Program program, const std::vector<int>& steps, std::string wrong) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    program.skipped.insert(*step);
    if (std::string still = difference(program); still.empty())
      program.skipped.erase(*step);
    else
      wrong = std::move(still);
  }
  return wrong;
}

void check_program(uint64_t seed) {
  const Program program(seed);
  std::vector<int> steps;
  const std::string wrong = difference(program, &steps);
  CHECK_MESSAGE(wrong.empty(), (wrong.empty() ? "" : shrunk(program, steps, wrong)));
}

constexpr uint64_t default_programs = 150;

TEST_CASE("random programs agree with the interpreter") {
  for (const uint64_t seed : fuzz::seeds(default_programs)) check_program(seed);
}

TEST_CASE("the default programs draw the rarer words") {
  std::string all;
  for (uint64_t seed = 0; seed < default_programs; ++seed) {
    const fuzz::Trial trial = general_trial(Program(seed), tj::Device::cpu());
    trial.call.compile("sm_90a");
    all += *trial.listing;
  }
  for (const char* word : {"take_along(",
                           "flip(",
                           "histogram(",
                           "topk(",
                           "break_if(",
                           "continue_if(",
                           "return_if(",
                           "from lists",
                           "in0 = in1",
                           "bitcast(",
                           "unpack(",
                           "Rounding(",
                           "atomic_store_add(",
                           "atomic_load(",
                           "sigmoid(",
                           "silu(",
                           "gelu(",
                           "clamp(",
                           "log1p(",
                           "expm1(",
                           "isinf(",
                           "copysign(",
                           "asin(",
                           "acos(",
                           "atan(",
                           "popcount(",
                           "umulhi(",
                           "random_bits4(",
                           "random_uniform4(",
                           "random_normal4("})
    CHECK_MESSAGE(contains(all, word), std::string(word));
}

TEST_CASE("programs that NVRTC 13.0 has compiled wrongly") {
  for (const uint64_t seed : {1464, 5117, 6509, 9634}) check_program(seed);
  // Compiling finds a lost address with no GPU.
  for (const uint64_t seed : {1464, 9634})
    CHECK(!general_trial(Program(seed), tj::Device::cpu()).call.compile("sm_90a").cubin().empty());
}

} // namespace
