// What looks like a mistake gets a word, from the library or from the C++ compiler.
#include "ir/ir.h"
#include "support/testing.h"
#include "trace.h"

#include <unistd.h>

namespace {

using namespace test;
using tj::Tiles;

std::unique_ptr<tj::ir::Function> trace_of(const std::function<void(View)>& body,
                                           tj::DType dtype = tj::i8) {
  return tj::dsl::trace("k", tj::Location::here(), [&] { body(tj::detail::traced_view(0)); },
                        {{{tj::detail::Parameter::Kind::view, dtype, 1}}});
}

Tile square(tj::DType dtype) { return tj::zeros({16, 16}, dtype); }

/// The statements are legal, and fail at their own line once notices of that kind are errors.
#define CHECK_NOTICE(kind, words, ...)                                                             \
  do {                                                                                             \
    const auto run = [] { trace_of([]([[maybe_unused]] const View& x) { __VA_ARGS__; }); };        \
    const ScopedVariable quiet("TILEJIT_NOTICES", "off");                                          \
    CHECK_NOTHROW(run());                                                                          \
    tj::set_notices(kind "=error");                                                                \
    check_error(words, run);                                                                       \
    tj::set_notices("");                                                                           \
  } while (false)

TEST_CASE("notices about products") {
  CHECK_NOTICE("product", "an mma of f32 and bf16 is done in f32, off the tensor cores",
               (void)tj::mma(square(tj::f32), square(tj::bf16), square(tj::f32)));
  CHECK_NOTICE("product", "astype both to i8",
               (void)tj::mma(square(tj::i8), square(tj::i32), square(tj::i32)));
  CHECK_NOTICE("unroll", "tj::range", Tile acc = square(tj::f32), a = square(tj::f16);
               for (int k = 0; k < 17; ++k) acc = tj::mma(a, a, acc));
}

TEST_CASE("notices about numbers") {
  CHECK_NOTICE("range", "1e-12 is 0 in f16", (void)tj::rsqrt(square(tj::f16) + 1e-12));
  CHECK_NOTICE("range", "1e-60 is 0 in f32", (void)(square(tj::f32) * 1e-60));
  CHECK_NOTICE("range", "this i32 becomes i8", tj::store(x, {0}, tj::sum(tj::load(x, {0}, {4}))));
  CHECK_NOTICE("range", "this i64 becomes i32", Tile n = 0;
               for (const Tile i
                    : tj::range(2)) n = i + Tile(int64_t{1}));
  CHECK_NOTICE("range", "this i64 becomes i32", (void)tj::bitcast(Tile(int64_t{1}), tj::f32));
}

TEST_CASE("notices about host state in a body that is traced once") {
  CHECK_NOTICE("region", "outlives it", std::optional<Tile> acc;
               for (const Tile i
                    : tj::range(3)) acc = acc ? *acc + i : i);
  CHECK_NOTICE("region", "before this branch are destroyed", Tiles v{1};
               tj::if_then(true, [&] { v.pop_back(); }));
  CHECK_NOTICE("region", "change containers", Tiles a{1}, b{1, 2};
               tj::if_then(true, [&] { std::swap(a, b); }));
  CHECK_NOTICE("region", "change containers", std::pair<Tiles, int> a{{1}, 1}, b = a;
               tj::if_then(true, [&] { a = std::exchange(b, std::move(a)); }));
}

TEST_CASE("a notice comes once a line, and its settings are checked") {
  const ScopedVariable loud("TILEJIT_NOTICES", "off, range=on");
  Capture capture(STDERR_FILENO);
  const int line = __LINE__ + 1;
  for (int i = 0; i < 2; ++i) trace_of([](const View&) { (void)(square(tj::f16) + 1e-9); });
  const std::string text = capture.finish();
  CHECK(text.starts_with(fmt::format("{}:{}: tilejit notice: 1e-09 is 0", __FILE__, line)));
  CHECK(text.find('\n') == text.size() - 1);
  CHECK_CONTAINS(error_of([] { tj::set_notices("rnage=off"); }), "the kinds are fit, product");
  CHECK_CONTAINS(error_of([] { tj::set_notices("1"); }), "takes on, off or error");
}

Tile load_part(View x, int width) { return tj::load(x, {0}, {width}); }
void copy_part(View x, int width) { tj::store(x, {1}, load_part(x, width)); }

TEST_CASE("an op in a helper knows the line of the body that called it") {
  const int line = __LINE__;
  const auto function = trace_of(
      [](const View& x) {
        const auto count = [](View x) { tj::atomic_add(x, {0}, 1); };
        const View local = x; // NOLINT(performance-unnecessary-copy-initialization)
        tj::store(local, {0}, 1);
        copy_part(x, 4);
        for ([[maybe_unused]] const Tile i : tj::range(2)) count(x);
        tj::store(x, {0}, load_part(x, 4));
      },
      tj::i32);
  std::vector<int> callers;
  tj::ir::walk(*function->body, [&](const tj::ir::Op& op) {
    if (op.kind() == tj::ir::OpKind::read || op.kind() == tj::ir::OpKind::effect)
      callers.push_back(op.caller.file ? op.caller.line - line : 0);
  });
  CHECK(callers == std::vector{0, 6, 6, 7, 8, 0});

  const std::string called = fmt::format("[0] (called from notices.cpp:{})", __LINE__ + 1);
  CHECK_CONTAINS(error_of([] { trace_of([](const View& x) { copy_part(x, 0); }); }), called);
}

Tile inverse(Tile n) { return 1 / n; }

TEST_CASE("the interpreter names a helper's caller too") {
  const std::string called = fmt::format("by zero (called from notices.cpp:{})", __LINE__ + 1);
  const tj::Kernel kernel("k", [](const tj::Scalar<int>& n) { inverse(n); });
  CHECK_CONTAINS(error_of([&] { kernel.launch(stream(), {1}, 0); }), called);
}

TEST_CASE("the C++ compiler names the cure") {
  const TemporaryFolder folder;
  write_file(folder / "k.cpp", R"(#include <tilejit/tilejit.h>
    #include <iostream>
    tilejit::Kernel k("k", [](const char*) {});
    void discards(tilejit::Tile x) { sort(x, 0); mma(x, x, x); exp(x); x = max(x, 0.5f); x = sum(x, true); }
    void asks(tilejit::Tile x) { if (x > 0) std::cout << std::max(x, x); })");
  const Outcome outcome =
      run_shell(fmt::format("'{}' -std=c++20 -fsyntax-only -I'{}/include' '{}'",
                            TILEJIT_HOST_COMPILER, TILEJIT_SOURCE_DIR, folder / "k.cpp"));
  CHECK(outcome.status != 0);
  for (const char* cure :
       {"a kernel parameter is a tj::View", "write x = sort(x, axis)", "write acc = mma(",
        "use maximum", "{.keepdims = true}", "use tj::if_then", "use tj::print"})
    CHECK_CONTAINS(outcome.errors, cure);
  CHECK(std::count(outcome.errors.begin(), outcome.errors.end(), '\n') < 100);
}

} // namespace
