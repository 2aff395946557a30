// Programs that ptxas 13.0 got wrong.
#include "support/references.h"
#include "tilejit/call.h"

#include <llvm/ADT/StringRef.h>

#include <numeric>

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
  if (device() != tj::Device::cpu() || !can_disassemble()) return;
  for (const auto& [convert, dtype] : conversions) {
    const tj::CompiledKernel built = FlagsProgram(convert, dtype, 4096).call.compile("sm_90a");
    const std::string sass = disassemble(built.cubin());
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

TEST_CASE("what a loop keeps of a wgmma's computed operand outlasts its other products") {
  enum Kept { all, one_half, added_half };
  const tj::Kernel kernel(
      "chained",
      [](View q, View k, View v, View out, Kept kept) {
        const auto half = [&](int which) {
          return tj::astype(tj::load(q, {0, which}, {64, 32}), tj::f16);
        };
        const Tile first = half(0), both = tj::cat(first, half(1), 1);
        Tile acc = tj::zeros({64, 64}, tj::f32);
        for (const Tile j : tj::range(tj::num_tiles(k, 1, 64))) {
          const Tile queries = kept == all ? both
                               : kept == one_half
                                   ? tj::cat(first, half(1), 1)
                                   : tj::cat(tj::zeros({64, 32}, tj::f16), half(1), 1) +
                                         tj::where(tj::arange(64) < 32, both, 0);
          const Tile scores = tj::mma(queries, tj::load(k, {0, j}, {64, 64}));
          acc = tj::mma(tj::astype(scores, tj::f16), tj::load(v, {j, 0}, {64, 64}), acc);
        }
        tj::store(out, {0, 0}, acc);
      },
      {.regroup = false});
  const auto small = [](const tj::Shape& shape, tj::DType dtype) {
    return tensor(numbers(random(shape, tj::i8, -1, 2)), shape, dtype);
  };
  const Tensor q = small({64, 64}, tj::i8), k = small({64, 256}, tj::f16),
               v = small({256, 64}, tj::f16);
  for (const Kept kept : {all, one_half, added_half}) {
    const Tensor out = poisoned({64, 64});
    kernel.launch(stream(), {1}, q, k, v, out, kept);
    CHECK_VALUES(out, product(tensor(product(q, k), {64, 256}), v));
    CHECK_CONTAINS(kernel.compile("sm_90a", q, k, v, out, kept).report().text(),
                   "a computed operand of an mma, through 8192 bytes");
  }
}

/// Attention that adds its total, and does not divide by it. The exact `exp` takes about as long as
/// the products.
tj::Call weighted_sums(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out) {
  static const tj::Kernel kernel("weighted", [](View q, View k, View v, View out) {
    const Tile queries = tj::load(q, {tj::bid(0), 0}, {128, 128});
    Tile acc = tj::zeros({128, 128}, tj::f32), top = tj::zeros({128, 1}, tj::f32), total = top;
    for (const Tile j : tj::range(tj::bid(0) % 5)) {
      const Tile scores = tj::mma(queries, tj::transpose(tj::load(k, {j, 0}, {128, 128}))) * 0.1F,
                 next = tj::maximum(top, tj::max(scores, 1, {.keepdims = true}));
      const Tile weights = tj::exp(scores - next), decay = tj::exp(top - next);
      total = total * decay + tj::sum(weights, 1, {.keepdims = true});
      acc = tj::mma(tj::astype(weights, tj::f16), tj::load(v, {j, 0}, {128, 128}), acc * decay);
      top = next;
    }
    tj::store(out, {tj::bid(0), 0}, (acc + total) * tj::exp(top));
  });
  return {kernel, {q.shape(0) / 128}, q, k, v, out};
}

TEST_CASE("warpgroups take turns in a loop of any trips, and wait below their arithmetic") {
  const Tensor q = matrix(640, 128, tj::f16), k = matrix(512, 128, tj::f16),
               v = matrix(512, 128, tj::f16), out = poisoned({640, 128});
  const tj::Call call = weighted_sums(q, k, v, out);
  call.launch(stream());
  Numbers weights = product(q, k.permute({1, 0}));
  for (int i = 0; i < 640 * 512; ++i)
    weights[i] = i % 512 / 128 < i / 512 / 128 ? std::exp(weights[i] * 0.1) : 0;
  Numbers raised = numbers(v);
  for (double& value : raised) ++value;
  CHECK_VALUES(out, product(tensor(weights, {640, 512}), tensor(raised, v.shape())), 2e-2);

  if (device() != tj::Device::cpu()) return;
  const tj::CompiledKernel built = call.compile("sm_90a");
  CHECK_CONTAINS(built.report().text(), "warpgroups take turns");
  if (!can_disassemble()) return;
  const std::string sass = disassemble(built.cubin());
  const llvm::StringRef beside =
      llvm::StringRef(sass).split("WARPGROUP.DEPBAR.LE gsb0, 0x1").second.split("DEPBAR").first;
  CHECK(beside.count("MUFU.EX2") >= 64);
}

TEST_CASE("an atomic that the next block waits for is not put off behind a scan") {
  const tj::Kernel kernel("chained", [](View x, View tickets, View totals, View out) {
    const tj::AtomicOptions relaxed = {.order = tj::MemoryOrder::relaxed};
    const Tile i = tj::atomic_add(tickets, {0}, 1), values = tj::load(x, {i}, {8192}),
               total = tj::sum(values);
    Tile before = 0;
    tj::while_loop([&] { return before == 0; },
                   [&] { before = tj::atomic_load(totals, {i}, relaxed); });
    tj::atomic_store(totals, {i + 1}, before + total, relaxed);
    tj::store(out, {i}, tj::cumsum(values, 0) + before);
  });
  const Tensor x = random({3 * 8192}, tj::i32, 0, 9), out = poisoned({3 * 8192}, tj::i32);
  const tj::Call call(kernel, {3}, x, Tensor::zeros(device(), {1}, tj::i32),
                      tensor({1, 0, 0, 0}, {4}, tj::i32), out);
  call.launch(stream());
  Numbers expected = numbers(x);
  ++expected[0];
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  CHECK_VALUES(out, expected);

  if (device() != tj::Device::cpu() || !can_disassemble()) return;
  const std::string sass = disassemble(call.compile("sm_90a").cubin());
  const auto [first, rest] = llvm::StringRef(sass).split("STG.E.STRONG");
  CHECK(first.count("SHFL") < rest.count("SHFL"));
}

} // namespace
