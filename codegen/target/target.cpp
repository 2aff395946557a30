#include "target/target.h"

#include <llvm/ADT/StringExtras.h>

namespace tilejit::codegen {
namespace {

constexpr int KiB = 1024;

// clang-format off
constexpr Chip chips[] = {
  // capability, SMs, shared memory a block, threads and blocks an SM, rates
  { 75,  40,  64 * KiB, 1024, 16,  512, 20,  5}, // T4
  { 80, 108, 163 * KiB, 2048, 32, 1024, 28, 10}, // A100
  { 86,  82,  99 * KiB, 1536, 16,  256, 16,  7}, // RTX 3090
  { 87,  16, 163 * KiB, 1536, 16, 1024, 24, 10}, // Jetson Orin
  { 88,  12,  99 * KiB, 1536, 16,  256, 16,  5},
  { 89, 128,  99 * KiB, 1536, 24,  256, 16,  3}, // RTX 4090
  { 90, 132, 227 * KiB, 2048, 32, 1280, 52, 13}, // H100
  {100, 148, 227 * KiB, 2048, 32, 1024, 52, 28}, // B200
  {101,  20, 227 * KiB, 1536, 24, 1024, 24,  9}, // CUDA 12's name for sm_110
  {103, 148, 227 * KiB, 2048, 32, 1024, 52, 28}, // B300
  {110,  20, 227 * KiB, 1536, 24, 1024, 24,  9}, // Jetson Thor
  {120, 170,  99 * KiB, 1536, 24,  256, 20,  4}, // RTX 5090
  {121,  48,  99 * KiB, 1536, 24,  512, 20,  2}, // DGX Spark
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
  static_cast<Chip&>(target) =
      target.is_listed ? *row : Chip{sm, 128, 99 * KiB, 1536, 16, 512, 20, 5};
  target.name = name;
  target.newest_ = max_sm ? std::min(sm, max_sm) : sm;
  return target;
}

Target Target::standing_in_for(int sm, int max_sm, Location at) const {
  Target other = named(fmt::format("sm_{}{}", sm, sm == 90 ? "a" : ""), max_sm, at);
  if (!other.is_listed) fail(at, "as_sm is {}, which is no GPU that tilejit knows", sm);
  if (std::min(sm, 90) > capability || other.shared_per_block > shared_per_block ||
      (other.has_wgmma() && name != other.name))
    fail(at, "{} cannot run the programs of {}, as as_sm asks; it lacks their {}", name, other.name,
         other.shared_per_block > shared_per_block ? "shared memory" : "instructions");
  other.name = name;
  return other;
}

std::string Target::name_for(bool reallocates_registers) const {
  return reallocates_registers && llvm::isDigit(name.back()) ? name + "a" : name;
}

bool Target::has_tensor_cores(DType dtype) const {
  if (dtype == bf16 || dtype == tf32 || dtype == f64) return newest_ >= 80;
  return is_fp8(dtype) ? newest_ >= 89 : dtype == f16 || dtype == i8 || dtype == u8;
}

bool Target::emulates_mma_sync(DType dtype) const {
  return is_fp8(dtype) && newest_ >= 90 && newest_ < 110;
}

} // namespace tilejit::codegen
