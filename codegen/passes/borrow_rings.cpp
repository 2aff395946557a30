// The tensor cores stand idle while a block waits for a large load after its products, such as a
// residual's. No shared memory is left for it, but the operands' rings are running empty just then:
// the producer sends the tile through one of them, as if the loop had a few more trips.
#include "passes/passes.h"
#include "plan/planning.h"

namespace tilejit::codegen {
namespace {

/// The TMA ring with the largest stages among those that a loop in `block` fills, or -1.
int ring_to_borrow(const Block& block, const Plan& plan) {
  int best = -1;
  for (const Op* loop : block.ops)
    for (const Op* op : loop->is_loop() ? ArrayRef<Op*>(loop->body().ops) : ArrayRef<Op*>()) {
      if (op->opcode != Opcode::ring_fill) continue;
      const Ring& ring = plan.rings[op->get<ir::Count>().value];
      if (ring.fill.path == Path::tma && !ring.lender &&
          (best < 0 || ring.stage_bytes > plan.rings[best].stage_bytes))
        best = op->get<ir::Count>().value;
    }
  return best;
}

} // namespace

void borrow_rings(Function& function, Plan& plan) {
  if (plan.rings.empty() || !plan.uses(Engine::wgmma) || !plan.options.regroup) return;
  int64_t accumulator = 0;
  for (const MmaPlan& mma : llvm::make_second_range(plan.mmas))
    if (mma.shape.engine == Engine::wgmma)
      accumulator = std::max(accumulator, mma.shape.accumulator.size());
  const MemoryAnalysis memory(function, plan.facts);
  const DenseSet<const Value*> beyond = beyond_producer(function, Uses(function), memory);

  std::vector<std::pair<Value*, Value*>> replacements;
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    // The whole tile arrives at once, and wider elements would not fit beside the accumulator.
    if (op.opcode != Opcode::tile_load || op.result()->type.size() != accumulator ||
        size_of(op.result()->type.dtype) > 2)
      return;
    const MemoryOp load(op);
    const int lender = ring_to_borrow(b.block, plan);
    if (lender < 0 || !producer_can_fetch(load, memory, beyond)) return;
    const Type tile = load.tile();
    const Addressing addressing = memory.addressing(load);
    const ArrayRef<uint32_t> order = addressing.order,
                             inner = order.take_front(addressing.contiguous_bits),
                             outer = order.drop_front(addressing.contiguous_bits);
    if (!why_not_tma(load, memory, inner, outer).empty()) return;

    Ring ring{SwizzledTile(inner, outer, tile.bits(), size_of(tile.dtype)), {}};
    ring.lender = lender;
    ring.stage_bytes = std::min(plan.rings[lender].stage_bytes, static_cast<int>(tile.bytes()));
    // A stage must hold a whole panel, which is one box or several.
    if (ring.tile.row_bytes << outer.size() > ring.stage_bytes) return;
    ring.fill.path = Path::tma;
    ring.fill.boxes = plan_boxes(load, inner, outer, plan);

    const int number = count_of(plan.rings);
    plan.rings.push_back(ring);
    b.create(Opcode::ring_fill, {}, op.operands, ir::Count{number});
    replacements.emplace_back(op.result(), b.value(Opcode::ring_read, tile, {}, ir::Count{number}));
    b.erase();
    plan.note("the load at {} goes through an operand's ring", location_text(op.at));
  });
  // Only now, since the analyses know the old values.
  for (const auto& [loaded, read] : replacements) loaded->replacement = read;
  ir::follow_replacements(function);
}

} // namespace tilejit::codegen
