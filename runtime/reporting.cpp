#include "reporting.h"

#include <llvm/ADT/StringExtras.h>

namespace tilejit::runtime {
namespace {

using namespace codegen;

int number_before(StringRef line, StringRef words) {
  int number = 0;
  if (line.contains(words)) line.split(words).first.rsplit(' ').second.getAsInteger(10, number);
  return number;
}

/// The log has a line for the stack frame of each function, and one for the kernel as a whole.
void read_log(StringRef log, Report& report) {
  for (const StringRef line : llvm::split(log, '\n')) {
    if (line.contains(": Used ")) report.registers = number_before(line, " registers");
    report.spill_bytes += number_before(line, " bytes spill stores");
    report.local_bytes = std::max({report.local_bytes, number_before(line, " bytes stack frame"),
                                   number_before(line, " bytes cumulative stack size")});
    if (line.contains("(C75")) report.warnings.push_back(line.substr(line.find("(C75")).str());
  }
}

void find_occupancy(const Chip& chip, Report& report) {
  // Registers go to warps in units of 256, from four files of 16384.
  const int warps = report.threads / warp_size;
  const int64_t warp_registers = round_up(std::max(report.registers, 1) * int64_t{warp_size}, 256);
  const int64_t shared = round_up(report.shared_bytes + chip.shared_reserved(), chip.shared_unit());
  report.blocks_by_threads = chip.threads_per_sm / report.threads;
  report.blocks_by_registers = static_cast<int>(16384 / warp_registers * 4 / warps);
  report.blocks_by_shared = static_cast<int>(chip.shared_per_sm() / std::max<int64_t>(shared, 128));
  const std::pair<int, const char*> limits[] = {{report.blocks_by_threads, "threads"},
                                                {report.blocks_by_registers, "registers"},
                                                {report.blocks_by_shared, "shared memory"},
                                                {chip.blocks_per_sm, "block slots"}};
  std::tie(report.blocks_per_sm, report.limited_by) =
      *std::min_element(std::begin(limits), std::end(limits), llvm::less_first());
}

} // namespace

std::vector<Sample> samples_of(const Launch& launch) {
  std::vector<Sample> samples(launch.arguments.size());
  for (int i = 0; i < count_of(samples); ++i)
    if (launch.list(i) || detail::Access::tensor(launch.arguments[i])) {
      const Tensor& tensor = launch.tensor(i);
      samples[i] = {reinterpret_cast<std::uintptr_t>(tensor.data()), tensor.shape(),
                    tensor.strides()};
    }
  return samples;
}

Report make_report(Variant& variant, ArrayRef<Sample> samples, Location called_at) {
  Report report = codegen::describe(variant.lowered(), variant.request().target, samples);
  report.called_at = called_at;
  report.is_assembled = !variant.binary().cubin.empty();
  read_log(variant.binary().log, report);
  find_occupancy(variant.request().target, report);
  return report;
}

} // namespace tilejit::runtime
