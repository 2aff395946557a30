#include "reporting.h"

#include "analysis/integers.h"
#include "plan/planning.h"

#include <ostream>

namespace tilejit {
namespace runtime {
namespace {

using namespace codegen;

/// Counts by visiting every element of the tile at the tensor's origin. Elements that only a tile
/// of indices tells apart are taken to lie in different sectors.
class SectorCounter {
public:
  SectorCounter(const MemoryOp& access, const Sample& sample, const IntegerFacts& integers)
      : access_(access), sample_(sample) {
    for (const Value* index : access.indices()) indexed_ |= integers.varying(index);
  }

  /// One request for the elements `first ^ spread(i)`.
  void request(uint32_t first, const LinearMap& spread, AccessReport& report) const {
    const int element_bytes = size_of(access_.tile().dtype);
    DenseSet<std::pair<uint32_t, uint64_t>> elements, sectors;
    for (uint32_t i = 0; i < bit(spread.bits()); ++i) {
      const uint32_t index = first ^ spread(i);
      uint64_t address = sample_.address;
      bool inside = true;
      for (int axis = 0; axis < access_.view().rank(); ++axis) {
        const int64_t coordinate = access_.window().offset(axis, index);
        inside = inside && coordinate < sample_.shape[axis];
        address += static_cast<uint64_t>(coordinate) * sample_.strides[axis] * element_bytes;
      }
      if (!inside) continue;
      elements.insert({index & indexed_, address});
      sectors.insert({index & indexed_, address / sector_bytes});
    }
    report.requests += !elements.empty();
    report.sectors += sectors.size();
    report.bytes_used += int64_t{elements.size()} * element_bytes;
  }

private:
  const MemoryOp& access_;
  const Sample& sample_;
  uint32_t indexed_ = 0;
};

AccessReport report_access(const MemoryOp& access, const AccessPlan& plan, const Sample& sample,
                           const IntegerFacts& integers) {
  static constexpr const char* paths[] = {"plain", "cp.async", "TMA"};
  AccessReport report;
  report.location = access.op.at;
  report.kind = access.op.opcode == Opcode::atomic ? "atomic" : access.writes() ? "store" : "load";
  report.argument = access.view().argument();
  report.path = paths[static_cast<int>(plan.path)];
  report.vector_bytes =
      plan.path == Path::tma ? max_vector_bytes : plan.vector * size_of(access.tile().dtype);
  report.limit = plan.path == Path::tma ? "" : plan.limit;

  LinearMap within, between;
  if (plan.path == Path::tma) {
    for (int i = 0; i < access.tile().bits(); ++i)
      (plan.boxes.inside & bit(i) ? within : between).images.push_back(bit(i));
  } else {
    const LinearMap &registers = plan.layout.registers, &threads = plan.layout.threads;
    for (int i = 0; i < registers.bits(); ++i)
      (i < log2_of(plan.vector) ? within : between).images.push_back(registers.images[i]);
    // Warps that hold copies all load, but only the owner writes.
    for (int i = 0; i < threads.bits(); ++i)
      if (threads.images[i] || !access.writes())
        (i < lane_bits ? within : between).images.push_back(threads.images[i]);
  }
  const SectorCounter counter(access, sample, integers);
  for (uint32_t i = 0; i < bit(between.bits()); ++i) counter.request(between(i), within, report);
  return report;
}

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

void find_occupancy(const Arch& arch, Report& report) {
  // Registers go to warps in units of 256, from four files of 16384; shared memory in units of 128.
  const int warps = report.threads / warp_size;
  const int64_t warp_registers = round_up(std::max(report.registers, 1) * int64_t{warp_size}, 256);
  const int64_t shared =
      round_up(report.shared_bytes + arch.shared_per_sm - arch.shared_per_block, 128);
  report.blocks_by_threads = arch.threads_per_sm / report.threads;
  report.blocks_by_registers = static_cast<int>(16384 / warp_registers * 4 / warps);
  report.blocks_by_shared = static_cast<int>(arch.shared_per_sm / std::max<int64_t>(shared, 128));
  const std::pair<int, const char*> limits[] = {{report.blocks_by_threads, "threads"},
                                                {report.blocks_by_registers, "registers"},
                                                {report.blocks_by_shared, "shared memory"},
                                                {arch.blocks_per_sm, "block slots"}};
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
  const Plan& plan = variant.lowered().plan;
  const Function& function = *variant.lowered().function;
  Report report;
  report.kernel = function.name;
  report.target = plan.arch.name;
  report.threads = plan.threads + plan.producer_threads;
  report.shared_bytes = plan.shared_bytes;
  report.decisions = plan.decisions;
  report.elements_per_thread = static_cast<int>(cdiv(largest_tile(function), plan.threads));
  read_log(variant.binary().log, report);
  find_occupancy(plan.arch, report);

  const IntegerFacts integers(function);
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::convert_layout && plan.scratch.count(&op))
      report.conversions.push_back(op.at);
    if (!MemoryOp::matches(op)) return;
    const MemoryOp access(op);
    report.accesses.push_back(
        report_access(access, plan.access_of(op), samples[access.view().argument()], integers));
  });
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
