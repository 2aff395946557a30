// Carries out what the layout graph decided. Each op gets its operands in the layout it works in:
// a cheap tile is made again, and any other is converted. Nothing is inserted to be removed later.
#include "analysis/bit_classes.h"
#include "passes/passes.h"
#include "schedule/access.h"
#include "schedule/layout_graph.h"

namespace tilejit::codegen {
namespace {

class Assigner {
public:
  Assigner(Function& function, const Request& request, const GridPlan& grid, int store_slots)
      : graph_(function, request), uses_(function) {
    SmallVector<Op*> writes;
    const bool is_awaited = blocks_may_wait(function);
    // Accesses come first, while the analysis still describes the function.
    ir::walk(*function.body, [&](Op& op) {
      if (MemoryOp::matches(op) && !op.annotations.has<Boxes>()) {
        op.annotations.set(graph_.plan_access(MemoryOp(op)));
        if (!op.annotations.get<Access>().dense_axes.empty())
          op.annotations.set(Scratch{static_cast<int>(MemoryOp(op).tile().bytes())});
        if (op.opcode == Opcode::tile_store || op.annotations.get<Access>().is_reduction)
          writes.push_back(&op);
        if (is_awaited && op.opcode == Opcode::atomic && uses_.of(op.result()).empty())
          op.annotations.set(Urgent{});
      }
      if (op.kind() == OpKind::control)
        for_each_carried(op, [&](ArrayRef<Value*> variable) {
          for (Value* value : variable.take_front(op.is_loop() ? 2 : 1))
            if (value->type.is_distributed())
              value->annotations.set(graph_.layout_of(variable[0], *op.parent));
        });
    });
    if (ir::contains_op(*function.body, [](const Op& op) { return runs_on(op, Engine::wgmma); }))
      for (Op* op : writes) try_tma(*op, grid, store_slots);
    ir::rewrite(function, [&](Rewriter& b, Op& op) { visit(b, op); });
  }

private:
  /// TMA lets the warps go on to the next tile's products, and takes a fragment as it is.
  void try_tma(Op& op, const GridPlan& grid, int most_slots) const {
    const MemoryOp store(op);
    Access direct = plan_access(store, graph_.memory, graph_.memory.addressing(store),
                                graph_.layout_of(&op, *op.parent));
    direct.is_reduction = op.annotations.get<Access>().is_reduction;
    constexpr int fewest_elements = 8;
    if (direct.layout.size() < fewest_elements ||
        direct.vector * size_of(store.tile().dtype) == max_vector_bytes)
      return;
    TmaStore plan = plan_tma_store(store, graph_.memory, direct, grid.persistent);
    if (!plan.obstacle.empty() || !most_slots)
      return op.annotations.set(Remark{
          plan.obstacle.empty() ? "no shared memory is left to stage a TMA store" : plan.obstacle});
    op.annotations.set(direct);
    if (direct.layout.registers.reach() & plan.boxes.between) plan.boxes.slots = most_slots;
    op.annotations.set(plan.boxes);
    op.annotations.set(plan.slot);
    const int box_bytes = size_of(store.tile().dtype) << std::popcount(plan.boxes.inside);
    op.annotations.set(
        Scratch{box_bytes * plan.boxes.slots * team_of(*op.parent).threads / warp_size});
  }

  Value* in_layout(Builder& b, Value* value, const Layout& layout) {
    if (!value->type.is_distributed()) return value;
    const bool regenerate = graph_.is_regenerated(value);
    if (!regenerate && layout_of(value) == layout) return value;
    for (Value* version : versions_.lookup(value))
      if (layout_of(version) == layout && version->block()->contains(&b.block)) return version;

    Value* version = nullptr;
    // What a broadcast stretches is less to convert.
    if (regenerate || value->defined_by(Opcode::broadcast)) {
      ir::ValueMap operands;
      for (const Port& port : ports_of(*value->def))
        if (port.value != value)
          operands[port.value] = in_layout(b, port.value, layout.through(port.from_op));
      version = b.clone(*value->def, operands).result();
    } else {
      version = b.value(Opcode::convert_layout, value->type, value);
    }
    version->annotations.set(layout);
    versions_[value].push_back(version);
    return version;
  }

  void visit(Rewriter& b, Op& op) {
    if (op.kind() == OpKind::control) return visit_control(b, op);
    if (op.results.size() == 1 && graph_.is_regenerated(op.result())) return;
    if (writes_by_tma(op)) add_slice_starts(b, op);
    const Access* access = op.annotations.find<Access>();
    const Layout layout = access ? access->layout : graph_.layout_of(&op, b.block);
    const Values given = op.operands;
    const int first_port = mixes_all(op) ? 1 : 0;
    for (const Port& port : ports_of(op)) {
      if (port.value->def == &op) port.value->annotations.set(layout.through(port.from_op));
      for (int i = first_port; i < count_of(given); ++i)
        if (given[i] == port.value)
          op.operands[i] = in_layout(b, port.value, layout.through(port.from_op));
    }
    if (mixes_all(op) && graph_.is_regenerated(given[0]))
      op.operands[0] =
          in_layout(b, given[0], LayoutGraph::default_layout(given[0]->type.bits(), b.block));
    if (op.opcode == Opcode::atomic && layout.copies() && !uses_.of(op.result()).empty())
      share_old_values(b, op);
  }

  /// Only an element's owner performs its atomic, so the other holders must be told the result.
  static void share_old_values(Rewriter& b, Op& atomic) {
    ir::ValueMap map;
    atomic.operands = {b.clone(atomic, map).result()};
    atomic.opcode = Opcode::convert_layout;
    atomic.attribute = {};
    atomic.annotations = {};
    atomic.annotations.set(FromOwners{});
  }

  void visit_control(Builder& b, Op& op) {
    for (int i = 0; i < count_of(op.results); ++i) {
      if (!op.results[i]->type.is_distributed()) continue;
      const Layout layout = layout_of(op.results[i]);
      for (Block* region : op.regions) {
        Builder at_end = b.in(*region);
        region->yields[i] = in_layout(at_end, region->yields[i], layout);
      }
      if (op.is_loop()) op.operands[i] = in_layout(b, op.operands[i], layout);
    }
  }

  const LayoutGraph graph_;
  const Uses uses_;
  DenseMap<const Value*, Values> versions_;
};

} // namespace

void assign_layouts(Function& function, const Request& request, const GridPlan& grid,
                    int store_slots) {
  const Assigner assigner(function, request, grid, store_slots);
  drop_dead(function);
  hoist(function);
  ir::walk(*function.body, [&](Op& op) {
    if (const Scratch scratch =
            scratch_for(op, request.target, producer_of(function), grid.cluster);
        scratch.bytes)
      op.annotations.set(scratch);
  });
}

} // namespace tilejit::codegen
