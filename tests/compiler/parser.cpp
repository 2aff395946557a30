// The printed IR says everything, and the parser reads all of it back.
#include "emit/emit.h"
#include "fuzz/generators/products.h"
#include "fuzz/generators/program.h"
#include "fuzz/seeds.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "kernel_state.h"
#include "support/ir_text.h"

namespace {

using namespace test;

std::unique_ptr<tj::ir::Function> read_back(const std::string& text) {
  auto function = tj::ir::parse(text, tj::codegen::annotation_kinds());
  tj::ir::verify(*function, "parsing");
  CHECK(first_difference(tj::ir::print(*function), text) == "");
  return function;
}

void check_round_trips(const tj::Call& call, uint64_t seed) {
  static constexpr const char* targets[] = {"sm_90a", "sm_80", "sm_90a", "sm_121", "sm_75"};
  const std::string target = targets[seed % std::size(targets)];
  INFO("seed ", seed, " for ", target);
  std::optional<tj::CompiledKernel> built;
  const std::string error = error_of([&] { built = call.compile(target); });
  if (fuzz::is_too_large(error)) return;
  REQUIRE_MESSAGE(built, error);

  tj::runtime::Variant& variant = *tj::detail::Access::compilation(*built).variant;
  const tj::codegen::Request& request = variant.request();
  read_back(tj::ir::print(variant.function()));

  // Source lines steer how the CUDA is laid out, and only some ops are printed with theirs.
  const auto original = tj::ir::clone(variant.function());
  original->at = {};
  tj::ir::walk(*original->body, [](tj::ir::Op& op) { op.at = {}; });
  const std::string cuda = tj::codegen::lower(*original, request).cuda;

  std::string last;
  const auto on_pass = [&](llvm::StringRef pass, const std::string& text) {
    INFO("after ", pass.str());
    if (text != last) read_back(text);
    last = text;
  };
  const tj::codegen::Lowered lowered =
      tj::codegen::lower(*read_back(tj::ir::print(*original)), request, on_pass);
  // Equal text would not show what the printer leaves out. Equal CUDA does.
  CHECK(first_difference(lowered.cuda, cuda) == "");
  const int cluster = lowered.config.grid.cluster;
  CHECK(first_difference(tj::codegen::emit(*read_back(last), request, cluster).cuda, cuda) == "");
}

TEST_CASE("random programs can be printed and parsed, after every pass") {
  for (const uint64_t seed : fuzz::seeds(40))
    check_round_trips(general_trial(fuzz::Program(seed), tj::Device::cpu()).call, seed);
}

TEST_CASE("product loops can be printed and parsed, after every pass") {
  for (const uint64_t seed : fuzz::seeds(30))
    check_round_trips(fuzz::product_trial({seed, {}, 1, false}, tj::Device::cpu()).call, seed);
}

TEST_CASE("odd names, texts and numbers can be printed and parsed") {
  const tj::Kernel kernel("a \"b\" \\ // {\n}", [](View x) {
    Tile value = tj::load(x, {0}, {3}, {.padding = -INFINITY});
    for (const double number : {-0.0, 1e-45, 3.4e38, 0.1, double{NAN}}) value = value * number;
    tj::print("{{%0}} \"{}\" // #layout\n", {value});
    tj::assert_(value != 1, "{} \\ \t é");
  });
  check_round_trips({kernel, {1}, Tensor::empty(tj::Device::cpu(), {3}, tj::f32)}, 0);
}

TEST_CASE("the parser names what it cannot read") {
  for (const auto& [line, words] : {std::pair("%a: f32 = add %f, %g", "%g is not defined"),
                                    {"%a: f32 = plus %f, %f", "plus"},
                                    {"%a: f33 = add %f, %f", "f33"},
                                    {"%a: f32 = add %f, %f #fast", "\"fast\" is no annotation"},
                                    {"barrier #section(ops=1 cost=2)", "\"cost\" does not fit"},
                                    {"}", "text follows the kernel"}}) {
    const std::string text = std::string("\n") + line;
    CHECK_CONTAINS(error_of([&] { function_of(text); }), words);
  }
}

} // namespace
