// Runs random product loops on the device under test and on the interpreter.
#include "fuzz/generators/products.h"
#include "fuzz/seeds.h"

#include <chrono>

namespace {

using namespace test;

constexpr int default_products = 120;

std::string run_products(const fuzz::Recipe& recipe) {
  const std::string wrong = run_both(fuzz::product_trial(recipe, device()),
                                     fuzz::product_trial(recipe, tj::Device::cpu()));
  return fuzz::is_too_large(wrong) ? "" : wrong;
}

/// Makes plain every choice that the failure does not need, for as long as that is quick.
std::string shrunk_products(fuzz::Recipe recipe, std::string wrong,
                            const std::function<std::string(const fuzz::Recipe&)>& run) {
  static std::chrono::steady_clock::duration left = std::chrono::seconds(10);
  const auto deadline = std::chrono::steady_clock::now() + left;
  for (std::set<std::string> tried;;) {
    fuzz::Record record;
    const fuzz::Trial trial =
        fuzz::product_trial({recipe.seed, recipe.plain, 1, false}, tj::Device::cpu(), &record);
    std::erase_if(record.fancy, [&](const std::string& choice) { return tried.contains(choice); });
    left = deadline - std::chrono::steady_clock::now();
    if (record.fancy.empty() || left.count() <= 0)
      return fmt::format("seed {}{}: {}\n{}", recipe.seed, recipe.plain.empty() ? "" : ", shrunk",
                         wrong, *trial.listing);
    fuzz::Recipe plainer = recipe;
    plainer.plain.insert(*tried.insert(record.fancy[0]).first);
    if (std::string still = run(plainer); !still.empty()) recipe = plainer, wrong = still;
  }
}

void check_products(uint64_t seed, const std::function<std::string(const fuzz::Recipe&)>& run) {
  INFO("seed ", seed);
  const std::string wrong = run({seed});
  CHECK_MESSAGE(wrong.empty(), (wrong.empty() ? "" : shrunk_products({seed}, wrong, run)));
}

/// The error from compiling for a target that follows from the seed.
std::string compile_products(fuzz::Recipe recipe, bool assembles) {
  static constexpr const char* targets[] = {"sm_90a", "sm_80", "sm_90a", "sm_120",
                                            "sm_90a", "sm_89", "sm_100", "sm_75"};
  const std::string target = targets[recipe.seed % std::size(targets)];
  recipe.has_data = false;
  const std::string error = error_of([&] {
    const tj::CompiledKernel kernel =
        fuzz::product_trial(recipe, tj::Device::cpu()).call.compile(target);
    assembles ? kernel.cubin() : kernel.cuda();
  });
  return error == "no error" || fuzz::is_too_large(error) ? "" : target + ": " + error;
}

TEST_CASE("product loops agree with the interpreter") {
  for (const uint64_t seed : fuzz::seeds(default_products)) check_products(seed, run_products);
}

TEST_CASE("product loops that ptxas 13.0 has assembled wrongly") {
  for (const uint64_t seed : {836, 2145})
    CHECK(run_products({seed,
                        {"grid", "guard", "totals", "loop 0/added afterwards",
                         "loop 1/added afterwards", "loop 2/added afterwards"}}) == "");
}

TEST_CASE("product loops lower") {
  for (const uint64_t seed : fuzz::seeds(160))
    check_products(seed,
                   [](const fuzz::Recipe& recipe) { return compile_products(recipe, false); });
}

TEST_CASE("product loops assemble") {
  for (const uint64_t seed : fuzz::seeds(4))
    check_products(seed, [](const fuzz::Recipe& recipe) { return compile_products(recipe, true); });
}

TEST_CASE("the default product loops take every path") {
  fuzz::Record record;
  std::set<std::string> unseen = {"wgmma(",      "mma_sync<",        "tma_load(", "tma_store(",
                                  "copy_async<", "claim_registers<", "take_over("};
  int overlapped = 0, overlapped_chains = 0;
  for (uint64_t seed = 0; seed < default_products; ++seed) {
    const fuzz::Trial trial = fuzz::product_trial({seed, {}, 1, false}, tj::Device::cpu(), &record);
    const std::string cuda = trial.call.compile("sm_90a").cuda(),
                      kernel = cuda.substr(cuda.find("__global__"));
    std::erase_if(unseen, [&](const std::string& word) { return contains(kernel, word); });
    if (contains(kernel, "wgmma_wait<1>"))
      ++(contains(*trial.listing, "decay") ? overlapped_chains : overlapped);
  }
  for (const std::string& path : record.offered) CHECK_MESSAGE(record.taken.contains(path), path);
  for (const std::string& word : unseen) FAIL_CHECK("no kernel has ", word);
  CHECK(overlapped > 0);
  CHECK(overlapped_chains > 0);
}

} // namespace
