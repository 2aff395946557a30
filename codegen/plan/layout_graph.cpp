#include "plan/layout_graph.h"

#include "analysis/bit_classes.h"
#include "analysis/uses.h"

#include <deque>

namespace tilejit::codegen {

LayoutGraph::LayoutGraph(const Function& function, const Plan& plan, const MemoryAnalysis& memory)
    : thread_bits_(plan.thread_bits()) {
  ir::walk(*function.body, [&](const Op& op) { find_regenerated(op); });
  const BitClasses classes(function);
  struct Seed {
    const void* node;
    std::pair<int, int> rank; ///< the tile's bits, then its vector's; -1 if it is no access
    Layout layout;
  };
  std::vector<Seed> seeds;
  std::vector<std::pair<const void*, Layout>> fixed;

  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::ring_fill || (op.results.size() == 1 && is_regenerated(op.result())))
      return;
    connect(op);
    const int bits = working_bits(op);
    if (op.opcode == Opcode::mma) {
      fixed.emplace_back(&op, plan.mmas.find(&op)->second.layouts.accumulator);
    } else if (MemoryOp::matches(op)) {
      const Addressing addressing = memory.addressing(MemoryOp(op));
      preferred_[&op] =
          preferred_layout(MemoryOp(op), addressing, thread_bits_, classes.crossed(op));
      seeds.push_back({&op, {bits, addressing.vector_bits}, preferred_[&op]});
    } else if (bits > 0) {
      seeds.push_back({&op, {bits, -1}, default_layout(bits, classes.crossed(op))});
    }
    if (op.kind() == OpKind::control)
      for (const Value* result : op.results)
        seeds.push_back({result, {result->type.bits(), -2}, default_layout(result->type.bits())});
  });

  spread(fixed);
  llvm::stable_sort(seeds, [](const Seed& a, const Seed& b) { return a.rank > b.rank; });
  for (const Seed& seed : seeds) spread(std::pair(seed.node, seed.layout));
}

Layout LayoutGraph::layout_of(const void* node) const {
  const auto found = layouts_.find(node);
  return found == layouts_.end() ? Layout::scalar(thread_bits_) : found->second;
}

Layout LayoutGraph::default_layout(int bits, uint32_t crossed) const {
  return blocked_layout(LinearMap::identity(bits).images, std::clamp(bits - thread_bits_, 0, 2),
                        thread_bits_, crossed);
}

void LayoutGraph::find_regenerated(const Op& op) {
  const bool is_cheap =
      op.opcode == Opcode::iota || op.kind() == OpKind::rearrange ||
      (op.kind() == OpKind::elementwise && op.opcode <= Opcode::fma && op.opcode != Opcode::call);
  if (!is_cheap || !op.result()->type.is_distributed()) return;
  constexpr int most_ops = 32;
  int cost = 1;
  for (const Value* operand : op.operands)
    if (operand->type.is_distributed())
      cost += is_regenerated(operand) ? regeneration_cost_.lookup(operand) : most_ops;
  if (cost <= most_ops) regeneration_cost_[op.result()] = cost;
}

void LayoutGraph::connect(const Op& op) {
  for (const Port& port : ports_of(op))
    if (!is_regenerated(port.value)) connect(&op, port.value, port.from_op);
  if (op.kind() != OpKind::control) return;
  for_each_carried(op, [&](ArrayRef<Value*> variable) {
    for (const Value* value : variable.drop_front())
      if (value->type.is_distributed() && !is_regenerated(value))
        connect(variable[0], value, LinearMap::identity(value->type.bits()));
  });
}

void LayoutGraph::connect(const void* from, const void* to, const LinearMap& map) {
  edges_[from].push_back({to, map});
  if (const std::optional<LinearMap> back = map.inverse()) edges_[to].push_back({from, *back});
}

void LayoutGraph::spread(ArrayRef<std::pair<const void*, Layout>> seeds) {
  // Edges between equal layouts go first, so that a clash lands where the shape changes anyway.
  std::deque<std::pair<const void*, Layout>> waiting;
  const auto settle = [&](const void* node) {
    for (const Edge& edge : edges_[node]) {
      if (layouts_.count(edge.to)) continue;
      if (edge.map.is_identity())
        waiting.emplace_front(edge.to, layouts_[node]);
      else
        waiting.emplace_back(edge.to, layouts_[node].through(edge.map));
    }
  };
  SmallVector<const void*> fresh;
  for (const auto& [node, layout] : seeds)
    if (layouts_.try_emplace(node, layout).second) fresh.push_back(node);
  for (const void* node : llvm::reverse(fresh)) settle(node);
  while (!waiting.empty()) {
    const auto [node, layout] = waiting.front();
    waiting.pop_front();
    if (layouts_.try_emplace(node, layout).second) settle(node);
  }
}

} // namespace tilejit::codegen
