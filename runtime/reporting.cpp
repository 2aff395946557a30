#include "reporting.h"

#include <ostream>

namespace tilejit {
namespace runtime {
namespace {

using namespace codegen;

int number_before(StringRef log, StringRef words) {
  int number = 0;
  if (log.contains(words)) log.split(words).first.rsplit(' ').second.getAsInteger(10, number);
  return number;
}

void read_log(StringRef log, Report& report) {
  report.registers = number_before(log, " registers");
  report.spill_bytes = number_before(log, " bytes spill stores");
  SmallVector<StringRef> lines;
  log.split(lines, '\n');
  for (const StringRef line : lines)
    if (line.contains("(C75")) report.warnings.push_back(line.substr(line.find("(C75")).str());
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
  for (auto [sample, argument] : llvm::zip(samples, launch.arguments))
    if (const Tensor* tensor = detail::Access::tensor(argument))
      sample = {reinterpret_cast<std::uintptr_t>(tensor->data()), tensor->shape(),
                tensor->strides()};
  return samples;
}

Report make_report(Variant& variant, ArrayRef<Sample> samples) {
  Report report = codegen::describe(variant.lowered(), samples);
  read_log(variant.binary().log, report);
  find_occupancy(variant.request().target, report);

  return report;
}

} // namespace runtime

std::string Report::text() const {
  std::string text = fmt::format("kernel {} for {}\n"
                                 "  {} threads, {} elements a thread, {} registers, {} bytes "
                                 "spilled, {} bytes of shared memory\n"
                                 "  {} blocks an SM, limited by {}\n",
                                 in_quotes(kernel), target, threads, elements_per_thread, registers,
                                 spill_bytes, shared_bytes, blocks_per_sm, limited_by);
  for (const std::string& decision : decisions) text += fmt::format("  {}\n", decision);
  // The trips of a batched loop are alike, and are told once.
  std::vector<std::pair<std::string, int>> lines;
  for (const AccessReport& access : accesses) {
    const std::string line = fmt::format(
        "{}: {} of argument {}: {}, {}-byte vectors, {} sectors for {} bytes ({}% used){}",
        location_text(access.location), access.kind, access.argument, access.path,
        access.vector_bytes, access.sectors, access.bytes_used,
        access.sectors ? 100 * access.bytes_used / (access.sectors * codegen::sector_bytes) : 100,
        access.limit.empty() ? "" : "; " + access.limit);
    const auto same = llvm::find_if(lines, [&](const auto& entry) { return entry.first == line; });
    if (same == lines.end())
      lines.emplace_back(line, 1);
    else
      ++same->second;
  }
  for (const auto& [line, count] : lines)
    text += fmt::format("  {}{}\n", line, count > 1 ? fmt::format(" [{} times]", count) : "");
  if (conversions.empty()) text += "  no layout conversions\n";
  for (const Location at : conversions)
    text += fmt::format("  {}: a layout conversion through shared memory\n", location_text(at));
  for (const std::string& warning : warnings) text += fmt::format("  warning: {}\n", warning);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Report& report) { return out << report.text(); }

} // namespace tilejit
