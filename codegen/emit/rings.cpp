// The two sides of a specialised kernel, and the rings between them.
#include "analysis/stages.h"
#include "emit/emitter.h"

namespace tilejit::codegen {
namespace {

const Ring& ring_of(const Op& op) { return op.operands[0]->def->annotations.get<Ring>(); }

/// One lane can speak for its warp, but racecheck cannot follow that from a read to a later write
/// by another thread.
int threads_per_release(const Ring& ring) {
  return (ring.by_cp_async || ring.by_stores) && !ring.is_paired ? 1 : warp_size;
}

SmallVector<const Value*> paired_rings(const Op& specialize) {
  SmallVector<const Value*> rings;
  for (const Op* op : specialize.parent->ops)
    if (const Ring* ring = op->annotations.find<Ring>(); ring && ring->is_paired)
      rings.push_back(op->result());
  return rings;
}

void initialise_barriers(Emitter& out, const Op& specialize) {
  const Block& producer = *specialize.regions[0];
  out.block(fmt::format("if (warp_start == {})", out.team->all_threads()), [&] {
    std::set<std::string> maps;
    ir::walk(producer, [&](const Op& op) {
      const Boxes* boxes = op.annotations.find<Boxes>();
      if (boxes) maps.insert(out.tensor_map(boxes->map));
      if (boxes && boxes->shrinks) maps.insert(out.tensor_map(boxes->last_map()));
    });
    for (const std::string& map : maps)
      out.line("if (threadIdx.x == warp_start) prefetch_map(&{});", map);
    for (const Op* op : specialize.parent->ops)
      if (const Ring* ring = op->annotations.find<Ring>())
        out.line("{}.init({}, {});", out.scalar(op->result()),
                 ring->by_tma + (ring->by_cp_async + ring->by_stores) * team_of(producer).threads,
                 (1 + ring->is_paired) * out.team->threads / threads_per_release(*ring));
    if (!maps.empty()) out.line("fence_async();");
  });
  out.line("{}", paired_rings(specialize).empty() ? "__syncthreads();"
                                                  : "cluster_arrive(); cluster_wait();");
}

void emit_cp_async(Emitter& out, const Op& op) {
  const MemoryOp access(op);
  const Access& plan = op.annotations.get<Access>();
  const SharedLayout& layout = op.annotations.get<SharedLayout>();
  const LinearMap offsets = layout.offsets();
  const int element_bytes = size_of(access.tile().dtype), bytes = plan.vector * element_bytes;
  expect(bytes >= 4, "a load keeps the vectors that it was scheduled with");
  // A real loop would put tiles of indices in local memory.
  const bool unrolls =
      plan.layout.size() <= 16 * plan.vector ||
      llvm::any_of(op.operands, [](const Value* x) { return x->type.is_distributed(); });
  out.block("", [&] {
    emit_addressing(out, access, plan);
    out.block(fmt::format("{} for (int r = 0; r < {}; r += {})", unrolls ? "UNROLL" : "ROLLED",
                          plan.layout.size(), plan.vector),
              [&] {
                if (access.tile().has_dead())
                  out.line("if (!({})) continue;",
                           live_text(access.tile(),
                                     {{plan.layout.registers, "r"}, {plan.layout.threads, "tid"}}));
                out.line("u32 valid = inside(r) ? {} : 0;", plan.ragged ? element_bytes : bytes);
                if (plan.ragged)
                  out.line("{} valid += e && inside(r + e) ? {} : 0;",
                           out.loop(plan.vector, 1, "e"), element_bytes);
                out.line("if ({}) copy_async<{}>({}, address(r), valid);",
                         Emitter::owns(plan.layout), bytes,
                         shared_address(joined({"buffer", std::to_string(layout.start)}),
                                        plan.layout.registers.then(offsets),
                                        plan.layout.threads.then(offsets)));
              });
  });
}

void emit_fill(Emitter& out, const Op& op) {
  const Ring& ring = ring_of(op);
  const std::string name = out.scalar(op.operands[0]);
  SmallVector<std::string> boxed_bytes;
  for (const Op* copy : op.body().ops)
    if (copy->annotations.has<Boxes>()) boxed_bytes.push_back(bytes_loaded(out, *copy));
  // A thread that no stage waits for could be lapped, and would then wait for a phase that is past.
  const bool is_alone = out.team->is_one_lane || !(ring.by_cp_async || ring.by_stores);
  out.block(is_alone && !out.team->is_one_lane ? "if (tid == 0)" : "", [&] {
    out.line("const u32 stage = {0}.reserve(), buffer = {0}.buffer(stage), full = {0}.full(stage);",
             name);
    if (ring.by_tma)
      out.line("{}barrier_expect(full, {});", is_alone ? "" : "if (tid == 0) ",
               joined(boxed_bytes));
    out.emit(op.body());
    if (ring.by_cp_async) out.line("arrive_after_copies(full);");
    if (op.body().annotations.has<ProxyFence>()) out.line("fence_async();");
    if (ring.by_stores) out.line("barrier_arrive(full);");
  });
}

void emit_release(Emitter& out, const Op& op) {
  const std::string name = out.scalar(op.operands[0]);
  const int threads = threads_per_release(ring_of(op));
  if (op.annotations.has<ProxyFence>()) out.line("fence_async();");
  const bool is_paired = ring_of(op).is_paired;
  out.line("{}.release{}({}, {});", name, is_paired ? "_in_both" : "", out.scalar(op.operands[1]),
           joined({threads == 1 ? "true" : fmt::format("tid % {} < {}", threads, 1 + is_paired),
                   op.operands.size() > 2 ? out.scalar(op.operands[2]) : "true"},
                  " && ", "true"));
  if (ring_of(op).polls) out.line("{}.poll();", name);
}

void emit_consumers(Emitter& out, const Block& consumers) {
  declare_tid(out, 0);
  const Op* pass = nullptr;
  ir::walk(consumers, [&](const Op& op) { pass = op.opcode == Opcode::pass_turn ? &op : pass; });
  // The last warpgroup gives the first its first turn.
  if (pass)
    out.block(fmt::format("if (warp_start >= {})", out.team->all_threads() - warpgroup_size),
              [&] { emit_turn(out, *pass); });
  if (!out.team->alternates) return out.emit(consumers);
  out.line("const u32 team = warp_start / {0}, own_start = warp_start % {0};", warpgroup_size);
  out.block("", [&] {
    out.line("const u32 shared = shared_base() + team * {};", out.team->scratch_bytes);
    out.line("const int warp_start = own_start;");
    out.emit(consumers);
  });
}

} // namespace

void emit_specialize(Emitter& out, const Op& op) {
  const Team &consumers = *out.team, &producer = team_of(*op.regions[0]);
  initialise_barriers(out, op);
  out.block(fmt::format("if (warp_start >= {})", consumers.all_threads()), [&] {
    if (producer.registers) out.line("give_up_registers<{}>();", producer.registers);
    out.team = &producer;
    const int working = producer.is_one_lane ? 1 : producer.threads;
    out.block(producer.is_one_lane || producer.idle
                  ? fmt::format("if (threadIdx.x < {})", consumers.all_threads() + working)
                  : "",
              [&] {
                declare_tid(out, consumers.all_threads());
                out.emit(*op.regions[0]);
              });
    if (!producer.is_one_lane) out.line("wait_for_copies();");
    // A block must outlive the other's last release.
    for (const Value* ring : paired_rings(op))
      out.line("if (threadIdx.x == {}) {}.drain();", consumers.all_threads(), out.scalar(ring));
    out.team = &consumers;
  });
  out.block("else", [&] {
    if (consumers.registers) out.line("claim_registers<{}>();", consumers.registers);
    emit_consumers(out, *op.regions[1]);
  });
}

void emit_turn(Emitter& out, const Op& op) {
  const bool awaits = op.opcode == Opcode::await_turn;
  if (awaits) out.line("await_turn();");
  for (const Value* ring : op.operands)
    out.line("{}_over({});", awaits ? "take" : "hand", out.scalar(ring));
  if (!awaits) out.line("pass_turn<{}>();", out.team->all_threads() / warpgroup_size);
}

void emit_ring_op(Emitter& out, const Op& op) {
  switch (op.opcode) {
  case Opcode::make_ring: {
    const Ring& ring = op.annotations.get<Ring>();
    out.hold(op.result(), {out.fresh("ring")});
    return out.line(
        fmt::runtime(ring.is_paired ? "PairedRing<{}, {}> {}{{{{shared + {}, shared + {}}}}};"
                                    : "Ring<{}, {}> {}{{shared + {}, shared + {}}};"),
        ring.stages, ring.stage_bytes, out.scalar(op.result()), ring.offset, ring.barriers);
  }
  case Opcode::ring_fill: return emit_fill(out, op);
  case Opcode::copy_async:
    return op.annotations.has<Boxes>() ? emit_tma_load(out, op) : emit_cp_async(out, op);
  case Opcode::write_stage: {
    const SharedLayout& layout = op.annotations.get<SharedLayout>();
    return write_shared(out, op.operands[0], layout.offsets(),
                        joined({"buffer", std::to_string(layout.start)}));
  }
  case Opcode::ring_acquire:
    out.hold(op.result(), {out.fresh("stage")});
    out.line("const u32 {} = {}.acquire();", out.scalar(op.result()), out.scalar(op.operands[0]));
    if (op.annotations.has<ProxyFence>()) out.line("fence_async();");
    return;
  case Opcode::stage_tile:
    return out.hold(op.result(),
                    {joined({fmt::format("{}.buffer({})", out.scalar(ring_holding(op.operands[0])),
                                         out.scalar(op.operands[0])),
                             std::to_string(op.result()->annotations.get<SharedLayout>().start)})});
  case Opcode::no_stage: return out.hold(op.result(), {"0"});
  default: return emit_release(out, op);
  }
}

} // namespace tilejit::codegen
