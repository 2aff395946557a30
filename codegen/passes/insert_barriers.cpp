// A block's memory operations happen in program order, whichever threads own the elements. This
// tracks what has been touched since the last barrier, and adds one where the next op would race.
#include "analysis/addressing.h"
#include "passes/passes.h"

#include <llvm/ADT/SetVector.h>

namespace tilejit::codegen {
namespace {

/// Ops whose accesses other threads may not have finished: global ones, or reads of the op's
/// scratch.
using Pending = llvm::SmallSetVector<const Op*, 8>;

class BarrierPlacer {
public:
  BarrierPlacer(Function& function, const Facts& facts)
      : function_(function), memory_(function, facts) {
    ir::walk(*function.body, [&](const Op& op) {
      if (op.opcode == Opcode::wgmma) add_operand_reads(op, read_by_wgmma_);
    });
    Pending pending;
    place(*function.body, pending);
  }

private:
  /// Such an op writes its scratch, has a barrier of its own, and then reads. Staging and cluster
  /// buffers are private, and keep their own order.
  static bool uses_scratch(const Op& op) {
    return op.annotations.has<Scratch>() && !MemoryOp::matches(op) &&
           op.opcode != Opcode::cluster_reduce;
  }

  bool is_tracked_access(const Op& op) const {
    return MemoryOp::matches(op) && !memory_.is_read_only(MemoryOp(op)) &&
           !op.annotations.has<Boxes>();
  }

  static void add_operand_reads(const Op& mma, Pending& pending) {
    for (const Value* operand : mma.operands)
      if (const Op* writer = operand->defined_by(Opcode::to_shared)) pending.insert(writer);
  }

  bool global_race(const Op& earlier, const Op& later) const {
    const auto* before = std::get_if<ir::Atomic>(&earlier.attribute);
    const auto* after = std::get_if<ir::Atomic>(&later.attribute);
    if ((before && before->acquires()) || (after && after->releases())) return true;
    const MemoryOp a(earlier), b(later);
    if (!memory_.conflicts(a, b)) return false;
    // What passes through scratch is moved by other threads than those that hold it.
    if (earlier.annotations.has<Scratch>() || later.annotations.has<Scratch>()) return true;
    const Layout &first = earlier.annotations.get<Access>().layout,
                 &second = later.annotations.get<Access>().layout;
    const bool one_thread_each = !first.copies() || (a.writes() && b.writes());
    return !(first.threads == second.threads && one_thread_each && memory_.agree_on_places(a, b));
  }

  bool races(const Op& earlier, const Op& later) const {
    if (is_tracked_access(later)) return MemoryOp::matches(earlier) && global_race(earlier, later);
    if (!uses_scratch(later) || !uses_scratch(earlier)) return false;
    const Scratch &a = earlier.annotations.get<Scratch>(), &b = later.annotations.get<Scratch>();
    return a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
  }

  /// The effect of `op` on what is pending, barriers aside.
  void step(const Op& op, Pending& pending) const {
    if (uses_scratch(op) && op.opcode != Opcode::to_shared) pending.clear();
    if ((uses_scratch(op) && op.opcode != Opcode::to_shared) || is_tracked_access(op))
      pending.insert(&op);
    if (op.opcode == Opcode::mma) add_operand_reads(op, pending);
    if (op.opcode == Opcode::mma_wait) pending.insert(read_by_wgmma_.begin(), read_by_wgmma_.end());
  }

  /// All that `block` may leave pending, before any barrier is added to it.
  Pending left_by(const Block& block) const {
    Pending pending;
    for (const Op* op : block.ops) {
      step(*op, pending);
      if (op->opcode == Opcode::to_shared) pending.clear();
      for (const Block* region : op->regions) {
        const Pending inner = left_by(*region);
        pending.insert(inner.begin(), inner.end());
      }
    }
    return pending;
  }

  void place(Block& block, Pending& pending) {
    // Keeps this pass linear in kernels with thousands of accesses.
    constexpr size_t most_pending = 64;
    Builder b(function_, block, function_.at);
    const std::vector<Op*> ops = std::exchange(block.ops, {});
    for (Op* const& op : ops) {
      b.at = op->at;
      if ((is_tracked_access(*op) && pending.size() > most_pending) ||
          llvm::any_of(pending, [&](const Op* earlier) { return races(*earlier, *op); })) {
        b.create(Opcode::barrier, {}, {});
        pending.clear();
      }
      b.append(*op);
      step(*op, pending);
      // Operands that are written together share a barrier.
      if (op->opcode == Opcode::to_shared &&
          (&op == &ops.back() || (&op)[1]->opcode != Opcode::to_shared)) {
        b.create(Opcode::barrier, {}, {});
        pending.clear();
      }
      if (op->kind() != OpKind::control && op->opcode != Opcode::ring_fill) continue;
      const Pending before = pending;
      for (Block* region : op->regions) {
        Pending inside = before;
        if (op->is_loop()) inside.set_union(left_by(*region));
        place(*region, inside);
        pending.set_union(inside);
      }
    }
  }

  Function& function_;
  const MemoryAnalysis memory_;
  Pending read_by_wgmma_;
};

} // namespace

void insert_barriers(Function& function, const Facts& facts) {
  const BarrierPlacer placer(function, facts);
}

} // namespace tilejit::codegen
