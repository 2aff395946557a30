// The report, for people.
#include "target/target.h"
#include "tilejit/report.h"

#include <llvm/ADT/MapVector.h>

#include <map>
#include <ostream>

namespace tilejit {
namespace {

std::string resources_text(const Report& report) {
  const std::string sizes =
      fmt::format("  {} threads, {} elements a thread, {} bytes of shared memory\n", report.threads,
                  report.elements_per_thread, report.shared_bytes);
  if (!report.is_assembled)
    return sizes + fmt::format("  registers and local memory are unknown: NVRTC has only PTX for "
                               "this GPU\n  at most {} blocks an SM\n",
                               report.blocks_per_sm);
  return sizes + fmt::format("  {} registers and {} bytes of local memory a thread{}\n"
                             "  {} blocks an SM, limited by {}\n",
                             report.registers, report.local_bytes,
                             report.spill_bytes
                                 ? fmt::format(", with {} bytes spilled", report.spill_bytes)
                                 : "",
                             report.blocks_per_sm, report.limited_by);
}

std::string access_text(const AccessReport& access) {
  const std::string subject = fmt::format(
      "{}{}: {} of {}", location_text(access.location),
      access.caller.file ? fmt::format(" (from {})", location_text(access.caller)) : "",
      access.kind, access.name.empty() ? fmt::format("argument {}", access.argument) : access.name);
  if (access.elements == 1) return subject + ": one element";
  return fmt::format(
      "{}: {}, {}-byte vectors, {} sectors for {} bytes ({}% used){}", subject, access.path,
      access.vector_bytes, access.sectors, access.bytes_used,
      access.sectors ? 100 * access.bytes_used / (access.sectors * codegen::sector_bytes) : 100,
      access.limit.empty() ? "" : "; " + access.limit);
}

std::string kernel_text(const Report& report) {
  std::string text =
      fmt::format("kernel {} for {}{}\n{}", in_quotes(report.kernel), report.target,
                  report.called_at.file ? ", called at " + location_text(report.called_at) : "",
                  resources_text(report));
  for (const std::string& decision : report.decisions) text += fmt::format("  {}\n", decision);
  // The trips of a batched loop and the steps of a sort are alike, and are told once.
  llvm::MapVector<std::string, int, std::map<std::string, unsigned>> lines;
  for (const AccessReport& access : report.accesses)
    if (access.elements != 1 || access.kind != "load") ++lines[access_text(access)];
  for (const ExchangeReport& exchange : report.exchanges)
    ++lines[fmt::format("{}: {}, through {} bytes of shared memory",
                        location_text(exchange.location), exchange.kind, exchange.bytes)];
  for (const auto& [line, count] : lines)
    text += fmt::format("  {}{}\n", line, count > 1 ? fmt::format(" [{} times]", count) : "");
  if (report.exchanges.empty()) text += "  threads exchange nothing through shared memory\n";
  for (const std::string& warning : report.warnings)
    text += fmt::format("  warning: {}\n", warning);
  return text;
}

} // namespace

std::string Report::text() const {
  std::string text;
  for (const Report& other : earlier) text += other.text();
  text += kernel_text(*this);
  for (const Report& other : later) text += other.text();
  return text;
}

std::ostream& operator<<(std::ostream& out, const Report& report) { return out << report.text(); }

} // namespace tilejit
