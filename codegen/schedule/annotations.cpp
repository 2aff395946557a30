#include "schedule/annotations.h"

namespace tilejit::codegen {
namespace {

void layout_fields(ir::Fields& field, const std::string& prefix, Layout& layout) {
  field(prefix + "registers", layout.registers.images);
  field(prefix + "threads", layout.threads.images);
}

const Op* specialization(const Function& function) {
  const std::vector<Op*>& ops = function.body->ops;
  return !ops.empty() && ops.back()->opcode == Opcode::specialize ? ops.back() : nullptr;
}

template <class... T> constexpr std::array kinds = {ir::Annotations::kind<T>()...};

} // namespace

void Team::fields(ir::Fields& field) {
  field("threads", threads);
  field("producer", is_producer);
  field("one_lane", is_one_lane);
  field("idle", idle);
  field("registers", registers);
  field("blocks_per_sm", blocks_per_sm);
  field("most_unrolled", most_unrolled);
  field("alternates", alternates);
  field("scratch_bytes", scratch_bytes);
}

void Access::fields(ir::Fields& field) {
  layout_fields(field, "", layout);
  field("vector", vector);
  field("ragged", ragged);
  field("shifted", is_shifted);
  field("read_only", read_only);
  field("reduction", is_reduction);
  field("repeats", repeats);
  field("aligned_axes", aligned_axes);
  field("skipped", skipped);
  field("dense_axes", dense_axes);
  field("limit", limit);
}

TensorMapPlan Boxes::last_map() const {
  TensorMapPlan last = map;
  last.remainder = trimmed;
  return last;
}

LinearMap Boxes::corners() const {
  LinearMap found;
  for (uint32_t rest = between; rest; rest &= rest - 1) found.images.push_back(rest & -rest);
  return found;
}

SmallVector<uint32_t> Boxes::live_corners(const Type& tile) const {
  const LinearMap all = corners();
  SmallVector<uint32_t> found;
  for (uint32_t box = 0; box < bit(all.bits()); ++box)
    if (tile.is_live(all(box))) found.push_back(all(box));
  return found;
}

int Boxes::bytes_each(DType dtype) const {
  int bytes = size_of(dtype);
  for (const int side : map.box) bytes *= side;
  return bytes;
}

void Boxes::fields(ir::Fields& field) {
  field("argument", map.argument);
  field("axes", map.axes);
  field("box", map.box);
  field("swizzle", map.swizzle);
  field("sliced", map.sliced);
  field("rounds_to_tf32", map.rounds_to_tf32);
  field("adds", map.adds);
  field("inside", inside);
  field("between", between);
  field("first", first);
  field("multicasts", multicasts);
  field("slots", slots);
  field("trimmed", trimmed);
  field("shrinks", shrinks);
}

void Product::fields(ir::Fields& field) {
  field("engine", engine, {"fma", "mma_sync", "wgmma"});
  field("exchanged", exchanged);
  layout_fields(field, "", layouts.accumulator);
  layout_fields(field, "left_", layouts.left);
  layout_fields(field, "right_", layouts.right);
  field("step_bits", layouts.step_bits);
  field("n", layouts.instruction_n);
}

void Scratch::fields(ir::Fields& field) {
  field("bytes", bytes);
  field("offset", offset);
  field("offsets", offsets.images);
  field("at_once", registers_at_once);
}

void Ring::fields(ir::Fields& field) {
  field("stage_bytes", stage_bytes);
  field("tma", by_tma);
  field("cp_async", by_cp_async);
  field("stores", by_stores);
  field("polls", polls);
  field("paired", is_paired);
  field("stages", stages);
  field("offset", offset);
  field("barriers", barriers);
}

void Pipelined::fields(ir::Fields& field) {
  field("peeled", peeled);
  field("unrolled", unrolled);
}

ArrayRef<ir::Annotations::Kind> annotation_kinds() {
  return kinds<Layout, SharedLayout, Team, Access, Picks, Unpadded, Boxes, Product, Scratch, Ring,
               Pipelined, Section, Remark, ProxyFence, FromOwners, OverTiles, FewTrips, Unrolled,
               AwaitsEarlier, Eager, AfterWork, Urgent, SkipsOnes, OnlyLane, FusesProduct,
               FindsPosition, ir::CacheHint>;
}

const Team& team_of(const Block& block) {
  if (const Team* team = block.annotations.find<Team>()) return *team;
  expect(block.parent, "the kernel has no threads yet");
  return team_of(*block.parent->parent);
}

Block* producer_of(const Function& function) {
  const Op* op = specialization(function);
  return op ? op->regions[0] : nullptr;
}

Block& consumers_of(const Function& function) {
  const Op* op = specialization(function);
  return op ? *op->regions[1] : *function.body;
}

int threads_launched(const Function& function) {
  const Block* producer = producer_of(function);
  return team_of(*function.body).all_threads() +
         (producer ? team_of(*producer).threads + team_of(*producer).idle : 0);
}

Layout layout_of(const Value* value) {
  const Layout* layout = value->annotations.find<Layout>();
  return layout ? *layout : Layout::scalar(team_of(*value->block()).thread_bits());
}

bool runs_on(const Op& op, Engine engine) {
  const Product* product = op.annotations.find<Product>();
  return product && product->engine == engine;
}

} // namespace tilejit::codegen
