#include "target/target.h"

namespace tilejit::codegen {
namespace {

constexpr int KiB = 1024;

// clang-format off
constexpr Chip chips[] = {
  // capability, SMs, shared memory a block, threads and blocks an SM, rates
  { 75,  40,  64 * KiB, 1024, 16,  512, 20}, // T4
  { 80, 108, 163 * KiB, 2048, 32, 1024, 28}, // A100
  { 86,  82,  99 * KiB, 1536, 16,  256, 16}, // RTX 3090
  { 87,  16, 163 * KiB, 1536, 16, 1024, 24}, // Jetson Orin
  { 88,  12,  99 * KiB, 1536, 16,  256, 16},
  { 89, 128,  99 * KiB, 1536, 24,  256, 16}, // RTX 4090
  { 90, 132, 227 * KiB, 2048, 32, 1280, 52}, // H100
  {100, 148, 227 * KiB, 2048, 32, 1024, 52}, // B200
  {101,  20, 227 * KiB, 1536, 24, 1024, 24}, // CUDA 12's name for sm_110
  {103, 148, 227 * KiB, 2048, 32, 1024, 52}, // B300
  {110,  20, 227 * KiB, 1536, 24, 1024, 24}, // Jetson Thor
  {120, 170,  99 * KiB, 1536, 24,  256, 20}, // RTX 5090
  {121,  48,  99 * KiB, 1536, 24,  512, 20}, // DGX Spark
};
// clang-format on

bool is_fp8(DType dtype) { return dtype == f8e4m3 || dtype == f8e5m2; }

} // namespace

Target Target::named(const std::string& name, int max_sm, Location at) {
  StringRef rest = name;
  int sm = 0;
  if (!rest.consume_front("sm_") || rest.consumeInteger(10, sm) ||
      !(rest.empty() || rest == "a" || rest == "f"))
    fail(at, "{} is not a target; name one such as sm_80 or sm_90a", in_quotes(name));
  if (sm < 75) fail(at, "{} is too old: tilejit needs sm_75 or later", name);

  const Chip* row = llvm::find_if(chips, [&](const Chip& chip) { return chip.capability == sm; });
  Target target;
  target.is_listed = row != std::end(chips);
  static_cast<Chip&>(target) = target.is_listed ? *row : Chip{sm, 128, 99 * KiB, 1536, 16, 512, 20};
  target.name = name;
  target.newest_ = max_sm ? std::min(sm, max_sm) : sm;
  return target;
}

bool Target::has_tensor_cores(DType dtype) const {
  if (dtype == bf16 || dtype == tf32) return newest_ >= 80;
  return is_fp8(dtype) ? newest_ >= 89 : dtype == f16 || dtype == i8 || dtype == u8;
}

bool Target::emulates_mma_sync(DType dtype) const {
  return is_fp8(dtype) && newest_ >= 90 && newest_ < 110;
}

} // namespace tilejit::codegen
