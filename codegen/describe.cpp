#include "describe.h"

#include "analysis/integers.h"
#include "analysis/uses.h"
#include "remarks.h"
#include "schedule/annotations.h"

#include <fmt/ranges.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Support/StringSaver.h>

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
      bool inside = access_.tile().is_live(index);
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

std::string remark_on(const Op& op) {
  const Remark* remark = op.annotations.find<Remark>();
  return remark ? remark->text : "";
}

Sample workspace_sample(const ir::TensorView& view) {
  Sample sample;
  for (int axis = 0; axis < view.rank(); ++axis) {
    sample.shape.push_back(INT32_MAX);
    sample.strides.push_back(static_cast<int64_t>(view.stride(axis)->constant().value_or(0)));
  }
  return sample;
}

AccessReport report_access(const MemoryOp& access, ArrayRef<Sample> samples,
                           const IntegerFacts& integers) {
  const Op& op = access.op;
  AccessReport report;
  report.location = op.at;
  report.caller = op.caller;
  report.elements = access.tile().live_size();
  report.kind = op.opcode == Opcode::atomic ? "atomic" : access.writes() ? "store" : "load";
  report.argument = access.view().argument();

  LinearMap within, between;
  if (const Boxes* boxes = op.annotations.find<Boxes>()) {
    report.path = "TMA";
    if (boxes->multicasts) report.limit = "multicast to a pair of blocks";
    report.vector_bytes = max_vector_bytes;
    for (int i = 0; i < access.tile().bits(); ++i)
      if ((boxes->inside | boxes->between) & bit(i))
        (boxes->inside & bit(i) ? within : between).images.push_back(bit(i));
  } else if (!op.annotations.get<Access>().dense_axes.empty()) {
    report.path = "plain";
    report.vector_bytes = max_vector_bytes;
    within = LinearMap::identity(access.tile().bits());
  } else {
    const Access& plan = op.annotations.get<Access>();
    report.path = op.opcode == Opcode::copy_async ? "cp.async" : "plain";
    report.vector_bytes = plan.vector * size_of(access.tile().dtype);
    // Why a write is not TMA's; a workspace has no tensor map to begin with.
    const bool could_be_tma = op.opcode != Opcode::tile_load && report.argument < count_of(samples);
    report.limit = plan.limit.empty() && could_be_tma ? remark_on(op) : plan.limit;
    const LinearMap &registers = plan.layout.registers, &threads = plan.layout.threads;
    for (int i = 0; i < registers.bits(); ++i)
      (i < log2_of(plan.vector) ? within : between).images.push_back(registers.images[i]);
    // Warps that hold copies all load, but only the owner writes.
    for (int i = 0; i < threads.bits(); ++i)
      if (threads.images[i] || !access.writes())
        (i < lane_bits ? within : between).images.push_back(threads.images[i]);
  }
  if (report.argument >= count_of(samples)) report.name = "the workspace";
  const Sample sample =
      report.name.empty() ? samples[report.argument] : workspace_sample(access.view());
  const SectorCounter counter(access, sample, integers);
  const Access* plan = op.annotations.find<Access>();
  for (uint32_t i = 0; i < bit(between.bits()); ++i)
    if (!plan || !plan->skipped || !(plan->skipped >> i * plan->vector % plan->layout.size() & 1))
      counter.request(between(i), within, report);
  return report;
}

const char* exchange_kind(const Op& op) {
  switch (op.opcode) {
  case Opcode::convert_layout: return "a layout conversion";
  case Opcode::to_shared: return "a computed operand of an mma";
  case Opcode::reduce:
  case Opcode::cluster_reduce: return "a reduction";
  case Opcode::scan: return "a scan";
  case Opcode::histogram: return "a histogram";
  case Opcode::sort_step: return "a step of a sort";
  case Opcode::tile_load:
  case Opcode::tile_store: return "short rows that are moved as one run";
  default: return "a move within a tile";
  }
}

std::vector<std::string> decisions_of(const Lowered& lowered) {
  const Function& function = *lowered.function;
  Remarks remarks;
  ir::walk(consumers_of(function), [&](const Op& op) {
    if (op.annotations.has<Product>())
      remarks.add("the mma at {} {}", location_text(op.at), remark_on(op));
  });
  for (const std::string& line : lowered.remarks) remarks.add("{}", line);
  if (const GridPlan& grid = lowered.config.grid; grid.band_rows && grid.order.end()[-3] != 0)
    remarks.add("blocks run along grid axis {} first, since neighbours there share an operand",
                grid.order.end()[-3]);
  if (lowered.config.grid.persistent)
    remarks.add("a persistent grid: each CUDA block loops over tiles{}",
                lowered.config.grid.uneven_axis >= 0 ? ", long and short ones in turn"
                : lowered.config.grid.waves > 1      ? ", and later blocks take ever fewer"
                                                     : "");

  DenseMap<const Op*, llvm::SetVector<StringRef>> loads_by_ring;
  llvm::BumpPtrAllocator allocator;
  llvm::UniqueStringSaver places(allocator);
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::copy_async || op.opcode == Opcode::write_stage)
      loads_by_ring[op.parent->parent->operands[0]->def].insert(places.save(location_text(op.at)));
  });
  for (const Op* op : function.body->ops)
    if (const Ring* ring = op->annotations.find<Ring>())
      remarks.add("a ring of {} x {} bytes takes the loads at {}", ring->stages, ring->stage_bytes,
                  fmt::join(loads_by_ring[op], ", "));
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::tile_load && op.annotations.has<Remark>())
      remarks.add("the load at {} {}", location_text(op.at), remark_on(op));
  });
  return remarks.lines;
}

} // namespace

Report describe(const Lowered& lowered, const Target& target, ArrayRef<Sample> samples) {
  const Function& function = *lowered.function;
  Report report;
  report.kernel = function.name;
  report.target = target.name;
  report.threads = lowered.config.threads;
  report.shared_bytes = lowered.config.shared_bytes;
  report.decisions = decisions_of(lowered);
  report.elements_per_thread =
      static_cast<int>(cdiv(largest_tile(consumers_of(function)), team_of(*function.body).threads));

  const IntegerFacts integers(function);
  ir::walk(*function.body, [&](const Op& op) {
    if (MemoryOp::matches(op))
      report.accesses.push_back(report_access(MemoryOp(op), samples, integers));
    const Scratch* scratch = op.annotations.has<Boxes>() ? nullptr : op.annotations.find<Scratch>();
    if (scratch) report.exchanges.push_back({op.at, exchange_kind(op), scratch->bytes});
    if (scratch && op.opcode == Opcode::convert_layout) report.conversions.push_back(op.at);
  });
  return report;
}

} // namespace tilejit::codegen
