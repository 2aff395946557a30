// Carries out what the layout graph decided. Each op gets its operands in the layout it works in:
// a cheap tile is made again, and any other is converted. Nothing is inserted to be removed later.
#include "analysis/uses.h"
#include "passes/passes.h"
#include "plan/layout_graph.h"

namespace tilejit::codegen {
namespace {

MemoryAnalysis analyse(const Function& function, const Plan& plan) {
  MemoryAnalysis memory(function, plan.facts);
  if (plan.options.regroup && plan.mmas.empty()) memory.widen_misaligned_rows();
  return memory;
}

class Assigner {
public:
  Assigner(Function& function, Plan& plan)
      : plan_(plan), memory_(analyse(function, plan)), graph_(function, plan, memory_),
        uses_(function), largest_(largest_tile(function)) {
    // Access plans come first, while the analysis still describes the function.
    ir::walk(*function.body, [&](const Op& op) {
      if (MemoryOp::matches(op) && op.opcode != Opcode::ring_fill)
        plan_.accesses[&op] = choose(MemoryOp(op));
      if (op.kind() == OpKind::control)
        for_each_carried(op, [&](ArrayRef<Value*> variable) {
          for (const Value* value : variable.take_front(op.is_loop() ? 2 : 1))
            plan_.layouts[value] = graph_.layout_of(variable[0]);
        });
    });
    ir::rewrite(function, [&](Rewriter& b, Op& op) { visit(b, op); });
  }

private:
  AccessPlan choose(const MemoryOp& access) {
    const Layout given = graph_.layout_of(&access.op), preferred = graph_.preferred(access.op);
    AccessPlan plan = plan_access(access, memory_, given);
    const bool after_wgmma =
        llvm::any_of(llvm::make_second_range(plan_.mmas), [&](const MmaPlan& mma) {
          return mma.shape.engine == Engine::wgmma &&
                 mma.shape.accumulator.size() == access.tile().size();
        });
    if (access.op.opcode == Opcode::tile_store && after_wgmma)
      try_tma_store(access, memory_, plan, plan_);
    const int64_t size = access.tile().size();
    const bool is_small = size <= plan_.threads || (size * 8 <= largest_ && !access.writes());
    if (plan.path == Path::tma || is_small) return plan;
    const Addressing addressing = memory_.addressing(access);
    // A tensor core's fragment gives a thread two neighbours, and an access eight rows to look up.
    if (const Layout wider = with_whole_vectors(addressing, given);
        !plan_.mmas.empty() && access.op.opcode != Opcode::atomic && access.has_scalar_indices() &&
        trades_lanes_for_registers(given, wider))
      return plan_access(access, memory_, wider);
    return coalesces_poorly(addressing, given, preferred, size_of(access.tile().dtype))
               ? plan_access(access, memory_, preferred)
               : plan;
  }

  Value* in_layout(Builder& b, Value* value, const Layout& layout) {
    if (!value->type.is_distributed()) return value;
    const bool regenerate = graph_.is_regenerated(value);
    if (!regenerate && plan_.layout_of(value) == layout) return value;
    for (Value* version : versions_.lookup(value))
      if (plan_.layout_of(version) == layout && version->block()->contains(&b.block))
        return version;

    Value* version = nullptr;
    if (regenerate) {
      ir::ValueMap operands;
      for (const Port& port : ports_of(*value->def))
        if (port.value != value)
          operands[port.value] = in_layout(b, port.value, layout.through(port.from_op));
      version = b.clone(*value->def, operands).result();
    } else {
      version = b.value(Opcode::convert_layout, value->type, value);
    }
    plan_.layouts[version] = layout;
    versions_[value].push_back(version);
    return version;
  }

  void visit(Rewriter& b, Op& op) {
    if (op.kind() == OpKind::control) return visit_control(b, op);
    if (op.opcode == Opcode::ring_fill ||
        (op.results.size() == 1 && graph_.is_regenerated(op.result())))
      return;
    const Layout layout =
        MemoryOp::matches(op) ? plan_.access_of(op).layout : graph_.layout_of(&op);
    const Values given = op.operands;
    const int first_port = op.opcode == Opcode::mma ? 2 : op.opcode == Opcode::take ? 1 : 0;
    for (const Port& port : ports_of(op)) {
      if (port.value->def == &op) plan_.layouts[port.value] = layout.through(port.from_op);
      for (int i = first_port; i < count_of(given); ++i)
        if (given[i] == port.value)
          op.operands[i] = in_layout(b, port.value, layout.through(port.from_op));
    }
    if (op.opcode == Opcode::mma)
      op.operands[0] = in_layout(b, given[0], plan_.mmas[&op].layouts.a);
    if (op.opcode == Opcode::take && graph_.is_regenerated(given[0]))
      op.operands[0] = in_layout(b, given[0], graph_.default_layout(given[0]->type.bits()));
    if (op.opcode == Opcode::atomic && layout.copies() && !uses_.of(op.result()).empty())
      share_old_values(b, op, layout);
  }

  /// Only an element's owner performs its atomic, so the other holders must be told the result.
  void share_old_values(Rewriter& b, Op& atomic, const Layout& layout) {
    ir::ValueMap map;
    const Op& copy = b.clone(atomic, map);
    plan_.accesses[&copy] = AccessPlan(plan_.access_of(atomic));
    plan_.accesses.erase(&atomic);
    plan_.layouts[copy.result()] = layout;
    atomic.opcode = Opcode::convert_layout;
    atomic.operands = {copy.result()};
    atomic.attribute = ir::Count{1};
  }

  void visit_control(Builder& b, Op& op) {
    for (int i = 0; i < count_of(op.results); ++i) {
      const Layout layout = plan_.layout_of(op.results[i]);
      for (Block* region : op.regions) {
        Builder at_end = b.in(*region);
        region->yields[i] = in_layout(at_end, region->yields[i], layout);
      }
      if (op.is_loop()) op.operands[i] = in_layout(b, op.operands[i], layout);
    }
  }

  Plan& plan_;
  const MemoryAnalysis memory_;
  const LayoutGraph graph_;
  const Uses uses_;
  const int64_t largest_;
  DenseMap<const Value*, Values> versions_;
};

} // namespace

void assign_layouts(Function& function, Plan& plan) {
  const Assigner assigner(function, plan);
  drop_dead(function);
  hoist(function);
}

} // namespace tilejit::codegen
