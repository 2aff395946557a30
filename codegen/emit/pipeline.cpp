// The asynchronous side of a kernel: the producer, its rings, and stores by TMA.
#include "emit/emitter.h"

#include <fmt/ranges.h>

namespace tilejit::codegen {
namespace {

bool uses_cp_async(const Ring& ring) { return ring.fill.path == Path::cp_async; }

/// One lane can speak for its warp, but racecheck cannot follow that from a read to a later
/// cp.async.
int threads_per_release(const Ring& ring) { return uses_cp_async(ring) ? 1 : warp_size; }

/// The coordinates of the box that starts where each (map, variable) puts it in the tile.
std::string box_coordinates(const Emitter& out, const MemoryOp& access, const BoxPlan& boxes,
                            ArrayRef<std::pair<LinearMap, StringRef>> places) {
  SmallVector<std::string> coordinates;
  for (const int axis : out.plan.tensor_maps[boxes.tensor_map].axes) {
    SmallVector<std::string> terms = {fmt::format("start{}", axis)};
    for (const auto& [map, variable] : places) {
      Dims weights;
      for (const uint32_t image : map.images)
        weights.push_back(access.window().offset(axis, image & ~boxes.inside));
      terms.push_back(weighted_text(weights, variable));
    }
    coordinates.push_back(joined(terms));
  }
  return fmt::format("{{{}}}", fmt::join(coordinates, ", "));
}

void declare_starts(Emitter& out, const MemoryOp& access) {
  for (int axis = 0; axis < access.view().rank(); ++axis) {
    const std::string origin = fmt::format("origin({}, {})", out.scalar(access.indices()[axis]),
                                           access.window().steps[axis]);
    // A store faults on a negative coordinate, so a tile before the tensor is moved behind it.
    if (access.writes())
      out.line("const int start{0} = {1} < 0 ? 1 << 30 : local({1});", axis, origin);
    else
      out.line("const int start{} = local({});", axis, origin);
  }
}

void fill_by_tma(Emitter& out, const MemoryOp& access, const Ring& ring, const std::string& name) {
  LinearMap boxes;
  for (int i = 0; i < access.tile().bits(); ++i)
    if (!(ring.fill.boxes.inside & bit(i))) boxes.images.push_back(bit(i));
  const LinearMap offsets = boxes.then(ring.tile.plain);
  const uint32_t within = ring.stage_bytes - 1;
  declare_starts(out, access);
  out.line("barrier_expect({}.full(), {});", name,
           std::min<int64_t>(access.tile().bytes(), ring.stage_bytes));
  out.line("{} {}tma_load({}, &map{}, {}.full(), {});", out.loop(1 << boxes.bits(), 1, "box"),
           ring.lender ? fmt::format("if ({} == round * {}) ",
                                     index_text(offsets.masked(~within), "box"), ring.stage_bytes)
                       : "",
           joined({name + ".buffer()", index_text(offsets.masked(within), "box")}),
           ring.fill.boxes.tensor_map, name,
           box_coordinates(out, access, ring.fill.boxes, {{boxes, "box"}}));
}

void fill_by_cp_async(Emitter& out, const MemoryOp& access, const Ring& ring,
                      const std::string& name) {
  const AccessPlan& plan = ring.fill;
  const int element_bytes = size_of(access.tile().dtype), bytes = plan.vector * element_bytes;
  emit_addressing(out, access, plan);
  out.block(fmt::format("{} for (int r = 0; r < {}; r += {})",
                        plan.layout.size() <= 16 * plan.vector ? "UNROLL" : "ROLLED",
                        plan.layout.size(), plan.vector),
            [&] {
              out.line("u32 valid = inside(r) ? {} : 0;", plan.ragged ? element_bytes : bytes);
              if (plan.ragged)
                out.line("{} valid += e && inside(r + e) ? {} : 0;", out.loop(plan.vector, 1, "e"),
                         element_bytes);
              out.line("if ({}) copy_async<{}>({}, address(r), valid);", Emitter::owns(plan.layout),
                       bytes,
                       shared_address(name + ".buffer()",
                                      plan.layout.registers.then(ring.tile.offsets),
                                      plan.layout.threads.then(ring.tile.offsets)));
            });
  if (!ring.leader) out.line("arrive_after_copies({}.full());", name);
}

std::string name_of_ring(int64_t number) { return fmt::format("ring{}", number); }

std::string loop_over_rounds(const Emitter& out, const Ring& borrowed, const Type& tile) {
  return out.loop(static_cast<int>(tile.bytes() / borrowed.stage_bytes), 1, "round");
}

void emit_fill(Emitter& out, const Op& op) {
  const Ring& ring = out.plan.rings[op.get<ir::Count>().value];
  const std::string name = name_of_ring(ring.lender.value_or(op.get<ir::Count>().value));
  const bool whole_warps = llvm::any_of(out.plan.rings, uses_cp_async);
  std::string header = whole_warps && !uses_cp_async(ring) ? "if (tid == 0) " : "";
  if (ring.lender) header += loop_over_rounds(out, ring, MemoryOp(op).tile());
  out.block(StringRef(header).rtrim().str(), [&] {
    if (ring.opens_stage)
      out.line("{}.wait_until_empty();", ring.leader ? name_of_ring(*ring.leader) : name);
    (uses_cp_async(ring) ? fill_by_cp_async : fill_by_tma)(out, MemoryOp(op), ring, name);
    out.line("{}.advance();", name);
  });
}

void emit_release(Emitter& out, int64_t number, bool is_borrowed = false) {
  const int threads = threads_per_release(out.plan.rings[number]);
  // What threads have read, TMA may overwrite only after a proxy fence.
  const bool threads_read =
      out.plan.uses(Engine::mma_sync) || out.plan.uses(Engine::fma) || is_borrowed;
  if (!uses_cp_async(out.plan.rings[number]) && threads_read) out.line("fence_async();");
  out.line("{}.release({});", name_of_ring(number),
           threads == 1 ? "true" : fmt::format("tid % {} == 0", threads));
}

void set_up_rings(Emitter& out) {
  const Plan& plan = out.plan;
  for (int i = 0; i < count_of(plan.rings); ++i) {
    const Ring& ring = plan.rings[i];
    if (ring.lender) continue;
    out.line("Ring<{}, {}> ring{}{{shared + {}, shared + {}}};", ring.stages, ring.stage_bytes, i,
             ring.offset, ring.barriers);
  }
  out.block(fmt::format("if (threadIdx.x == {})", plan.threads), [&] {
    for (int i = 0; i < count_of(plan.rings); ++i) {
      const Ring& ring = plan.rings[i];
      if (!uses_cp_async(ring)) out.line("prefetch_map(&map{});", ring.fill.boxes.tensor_map);
      if (ring.lender || ring.leader) continue;
      out.line("ring{}.init({}, {});", i, uses_cp_async(ring) ? plan.producer_threads : 1,
               plan.threads / threads_per_release(ring));
    }
    if (plan.target.has_tma()) out.line("fence_async();");
  });
  out.line("__syncthreads();");
}

} // namespace

void emit_specialize(Emitter& out, const Op& op) {
  const Plan& plan = out.plan;
  set_up_rings(out);
  out.block(fmt::format("if (warp_start >= {})", plan.threads), [&] {
    if (plan.producer_registers) out.line("give_up_registers<{}>();", plan.producer_registers);
    out.line("const int tid = threadIdx.x - {};", plan.threads);
    const bool whole_warps = llvm::any_of(plan.rings, uses_cp_async);
    out.block(whole_warps ? "" : "if (tid == 0)", [&] { out.emit(*op.regions[0]); });
    if (whole_warps) out.line("wait_for_copies();");
  });
  out.block("else", [&] {
    if (plan.consumer_registers) out.line("claim_registers<{}>();", plan.consumer_registers);
    out.line("const int tid = threadIdx.x;");
    out.emit(*op.regions[1]);
  });
}

void emit_ring_op(Emitter& out, const Op& op) {
  const Ring& ring = out.plan.rings[op.get<ir::Count>().value];
  const std::string name = name_of_ring(op.get<ir::Count>().value);
  if (op.opcode == Opcode::ring_fill) return emit_fill(out, op);
  if (op.opcode == Opcode::ring_release) {
    emit_release(out, op.get<ir::Count>().value);
    // wgmma hides a wait by itself.
    if (ring.in_loop && !out.plan.uses(Engine::wgmma)) out.line("{}.look_ahead();", name);
    return;
  }
  out.hold(op.result(), {out.fresh("stage")});
  out.line("const u32 {} = {}.{}();", out.scalar(op.result()), name,
           ring.leader ? "take" : "acquire");
  if (uses_cp_async(ring) && !ring.leader && out.plan.target.has_wgmma())
    out.line("fence_async();");
}

void emit_ring_read(Emitter& out, const Op& op) {
  const Ring& ring = out.plan.rings[op.get<ir::Count>().value];
  const Type& tile = op.result()->type;
  const Layout layout =
      ordered_for(out.plan.layout_of(op.result()), ring.tile.offsets, size_of(tile.dtype));
  SharedTransfer read{SharedTransfer::load, tile.dtype, out.declare(op.result(), layout), layout,
                      ring.tile.offsets,    "stage"};
  read.round_bytes = ring.stage_bytes;
  out.block(loop_over_rounds(out, ring, tile), [&] {
    out.line("const u32 stage = {}.acquire();", name_of_ring(ring.lender.value()));
    emit_transfer(out, read);
    emit_release(out, ring.lender.value(), true);
  });
}

void emit_tma_store(Emitter& out, const Op& op) {
  const MemoryOp access(op);
  const AccessPlan& plan = out.plan.access_of(op);
  const DType dtype = access.tile().dtype;
  // Each warp drains its own rows a box at a time, and so never waits for another.
  SmallVector<uint32_t> in_box(plan.layout.registers.images);
  llvm::erase_if(in_box, [&](uint32_t image) { return !(image & plan.boxes.inside); });
  const Layout layout = plan.layout.with_first(in_box);
  const int box_bits = layout.registers.bits() - count_of(in_box),
            slots = std::min(plan.staging_slots, 1 << box_bits);
  out.block("", [&] {
    const std::string values = out.array_of(access.value(), layout);
    declare_starts(out, access);
    out.block(out.loop(1 << box_bits, 1, "box"), [&] {
      out.line("const u32 slot = {} + (warp_start / 32 * {} + box % {}) * {};", out.scratch(op),
               plan.staging_slots, slots, plan.boxes.bytes);
      out.line("tma_store_wait<{}>();", slots - 1);
      out.line("__syncwarp();");
      emit_transfer(out, {SharedTransfer::store, dtype, values, layout, plan.staging, "slot",
                          count_of(in_box), "box"});
      out.line("fence_async();");
      out.line("__syncwarp();");
      out.line("if (tid % 32 == 0) tma_store(&map{}, slot, {});", plan.boxes.tensor_map,
               box_coordinates(out, access, plan.boxes,
                               {{layout.registers.slice(count_of(in_box), box_bits), "box"},
                                {layout.threads, "warp_start"}}));
    });
  });
}

} // namespace tilejit::codegen
