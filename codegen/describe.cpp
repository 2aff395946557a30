#include "describe.h"

#include "analysis/integers.h"
#include "plan/planning.h"

namespace tilejit::codegen {
namespace {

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
  report.caller = access.op.caller;
  report.elements = access.tile().size();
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

const char* exchange_kind(const Op& op) {
  switch (op.opcode) {
  case Opcode::convert_layout: return "a layout conversion";
  case Opcode::to_shared: return "a computed operand of an mma";
  case Opcode::reduce:
  case Opcode::cluster_reduce: return "a reduction";
  case Opcode::scan: return "a scan";
  case Opcode::butterfly: return "a step of a sort";
  default: return "a move within a tile";
  }
}

} // namespace

Report describe(const Lowered& lowered, ArrayRef<Sample> samples) {
  const Plan& plan = lowered.plan;
  const Function& function = *lowered.function;
  Report report;
  report.kernel = function.name;
  report.target = plan.target.name;
  report.threads = plan.threads + plan.producer_threads;
  report.shared_bytes = plan.shared_bytes;
  report.decisions = plan.decisions;
  report.elements_per_thread = static_cast<int>(cdiv(largest_tile(function), plan.threads));
  const IntegerFacts integers(function);
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::convert_layout && plan.scratch.count(&op))
      report.conversions.push_back(op.at);
    if (plan.scratch.count(&op) && !MemoryOp::matches(op))
      report.exchanges.push_back({op.at, exchange_kind(op), plan.scratch.lookup(&op).bytes});
    if (!MemoryOp::matches(op)) return;
    const MemoryOp access(op);
    report.accesses.push_back(
        report_access(access, plan.access_of(op), samples[access.view().argument()], integers));
  });
  return report;
}

} // namespace tilejit::codegen
