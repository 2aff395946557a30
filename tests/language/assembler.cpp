// A program in which ptxas 13.0 gave some elements the f64 conversion of their neighbours.
#include "support/testing.h"
#include "tilejit/call.h"

#include <llvm/ADT/StringRef.h>

namespace {

using namespace test;
using Conversion = std::function<Tile(Tile)>;

/// Converts flags that are 0 or 1. Its odd layouts leave the assembler short of predicates.
struct FlagsProgram {
  FlagsProgram(const Conversion& convert, tj::DType result, int blocks)
      : out(by_columns(poisoned({8192, 10}, result), 0, 10)),
        call(tj::Kernel(
                 "flags",
                 [=](View x, View flags, View out, View other) {
                   const Tile i = tj::bid(0), j = tj::bid(1);
                   tj::store(flags, {i, j}, tj::astype(tj::load(x, {i, j}, {1, width}), tj::bool_));
                   const Tile flag = tj::load(flags, {i, j}, {1, width});
                   tj::store(out, {i, j}, tj::astype(convert(flag), out.dtype()));
                   tj::store(other, {i, j}, tj::astype(flag, tj::i16));
                 }),
             {blocks, 1}, x, by_columns(Tensor::zeros(device(), {8184, 16}, tj::bool_), 0, 2), out,
             Tensor::zeros(device(), {1, 8208}, tj::i16).slice(1, 0, 8200)) {}

  static Tensor by_columns(const Tensor& whole, int first, int rows) {
    return whole.slice(1, first, first + rows).permute({1, 0});
  }

  static constexpr int width = 2048;
  Tensor x = by_columns(tensor(numbers(random({8189, 16}, tj::i8, 0, 2)), {8189, 16}), 2, 10), out;
  tj::Call call;
};

Tile through_i32(const Tile& flag) { return tj::astype(flag, tj::i32); }
Tile through_f64(const Tile& flag) { return tj::astype(flag, tj::f64); }

Tile through_f64_and_f32(const Tile& flag) {
  const Tile wide = tj::astype(flag, tj::f64), narrow = tj::astype(wide, tj::f32);
  return tj::where(narrow < wide, narrow * 3, narrow + 2) - 2;
}

const std::pair<Conversion, tj::DType> conversions[] = {
    {through_i32, tj::bf16}, {through_f64, tj::f16}, {through_f64_and_f32, tj::f16}};

TEST_CASE("no element gets the conversion of its neighbour") {
  for (const auto& [convert, dtype] : conversions) {
    const FlagsProgram program(convert, dtype, device().is_gpu() ? 4096 : 10);
    program.call.launch(stream());
    Numbers expected = numbers(program.x.slice(0, 0, 2).slice(1, 0, FlagsProgram::width));
    expected.resize(10 * FlagsProgram::width); // `flags` has two rows, so the others load as 0
    CHECK_VALUES(program.out.slice(1, 0, FlagsProgram::width), expected);
  }
}

// TILEJIT_NVRTC chooses the assembler.
TEST_CASE("the machine code has every conversion from f64, and narrow floats need none") {
  if (device() != tj::Device::cpu()) return;
  for (const auto& [convert, dtype] : conversions) {
    const tj::CompiledKernel built = FlagsProgram(convert, dtype, 4096).call.compile("sm_90a");
    const std::string sass = disassemble(built.cubin());
    if (sass.empty()) {
      MESSAGE("skipped: nvdisasm is not on the PATH");
      return;
    }
    REQUIRE(contains(sass, "EXIT"));
    if (&convert != &conversions[2].first) {
      CHECK(!contains(sass, ".F64"));
      continue;
    }
    const size_t written = llvm::StringRef(built.ptx()).count("cvt.rn.f32.f64");
    CHECK(written > 0);
    CHECK(llvm::StringRef(sass).count("F2F.F32.F64") >= written);
  }
}

} // namespace
