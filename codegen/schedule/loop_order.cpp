#include "schedule/loop_order.h"

#include "analysis/stages.h"

namespace tilejit::codegen {
namespace {

/// What gets a tile ready for a product, and takes no more registers than it frees.
bool only_prepares(const Op& op) {
  if (op.opcode == Opcode::cast)
    return size_of(op.result()->type.dtype) <= size_of(op.operands[0]->type.dtype);
  return op.kind() == OpKind::rearrange || op.opcode == Opcode::to_fragments ||
         op.opcode == Opcode::to_shared;
}

bool is_arithmetic(const Op& op) {
  return op.kind() == OpKind::elementwise || op.opcode == Opcode::reduce;
}

/// The dependence graph of a loop's body. Nodes are positions in it.
class Graph {
public:
  Graph(const Block& body, const MemoryAnalysis& memory) : body_(body), nodes(body.ops.size()) {
    for (int i = 0; i < count_of(nodes); ++i) position_[body.ops[i]] = i;
    DenseMap<const Value*, SmallVector<int>> readers;
    int last_ordered = -1;
    for (int i = 0; i < count_of(nodes); ++i) {
      Op& op = *body.ops[i];
      Node& node = nodes[i];
      node.op = &op;
      ir::for_each_use(op, [&](const Value* value) {
        if (const Value* stage = stage_of(value)) readers[stage].push_back(i);
        if (value->block() != &body) return;
        if (value->def) node.needs.push_back(position_.lookup(value->def));
        for (int carried : source_of(value)) node.needs_from_last_trip.push_back(carried);
      });
      if (op.opcode == Opcode::ring_release) node.needs.append(readers[op.operands[1]]);
      node.is_ordered = keeps_order(op, memory);
      if (node.is_ordered && last_ordered >= 0) node.needs.push_back(last_ordered);
      if (node.is_ordered) last_ordered = i;
      count_products(node);
    }
  }

  /// The op that computes a carried value, through any others that only pass it on.
  SmallVector<int, 1> source_of(const Value* value) const {
    for (size_t steps = 0; value->owner == &body_ && steps < body_.yields.size(); ++steps) {
      if (value == body_.arguments.back()) return {};
      value = body_.yields[value->position()];
      if (value->def && value->block() == &body_) return {position_.lookup(value->def)};
    }
    return {};
  }

  struct Node {
    Op* op = nullptr;
    SmallVector<int, 4> needs, needs_from_last_trip;
    bool is_ordered = false;
    /// The products that it waits for, one after the other. One that adds to another's result need
    /// not wait for that.
    int depth = 0;

    bool is_product() const { return op->opcode == Opcode::mma; }
  };

private:
  static bool keeps_order(const Op& op, const MemoryAnalysis& memory) {
    const auto matters = [&](const Op& inner) {
      if (MemoryOp::matches(inner)) return !memory.is_read_only(MemoryOp(inner));
      return inner.opcode == Opcode::print || inner.opcode == Opcode::assert_true ||
             inner.opcode == Opcode::cluster_reduce;
    };
    return matters(op) || llvm::any_of(op.regions, [&](const Block* region) {
             return ir::contains_op(*region, matters);
           });
  }

  void count_products(Node& node) const {
    for (const int need : node.needs) {
      const bool adds_to_it = node.is_product() && node.op->operands[2]->def == nodes[need].op;
      node.depth =
          std::max(node.depth, nodes[need].depth + (nodes[need].is_product() && !adds_to_it));
    }
  }

  const Block& body_;
  DenseMap<const Op*, int> position_;

public:
  std::vector<Node> nodes;
};

using Node = Graph::Node;

class Scheduler {
public:
  Scheduler(const Op& loop, const MemoryAnalysis& memory)
      : body_(loop.body()), graph_(body_, memory), nodes_(graph_.nodes),
        early_(nodes_.size(), true), placed_(nodes_.size()) {
    releases_ = those([](const Node& node) { return node.op->opcode == Opcode::ring_release; });
    products_ = those([](const Node& node) { return node.is_product(); });
    llvm::stable_sort(products_, [&](int a, int b) { return nodes_[a].depth < nodes_[b].depth; });
  }

  std::optional<LoopOrder> order(Overlap overlap) {
    if (products_.empty()) return std::nullopt;
    const int deepest = nodes_[products_.back()].depth;
    const SmallVector<int> starters = those([&](const Node& node) {
      switch (overlap) {
      case Overlap::late_products:
        // Where no product waits for another, it is the making of operands that goes ahead.
        return deepest ? node.is_product() && node.depth < deepest : makes_operand(node);
      case Overlap::late_results: return node.is_product() && node.depth == 0;
      case Overlap::early_loads:
        return node.op->opcode == Opcode::tile_load && node.op->result()->type.is_distributed() &&
               !node.is_ordered && is_for_consumers(node);
      default: return false;
      }
    });
    if (overlap != Overlap::products_first && (starters.empty() || !divide(starters, overlap)))
      return std::nullopt;

    // What the trip before left in wide registers is packed before anything new takes more.
    if (overlap != Overlap::late_results)
      place(those([&](const Node& node) { return is_free_to_pack(node); }));
    if (overlap == Overlap::early_loads) place(starters);
    for (const bool early : {true, false})
      for (const int product : products_)
        if (early_[product] == early && overlap != Overlap::early_loads) place(product);
    for (const bool early : {true, false})
      for (int i = 0; i < count_of(nodes_); ++i)
        if (early_[i] == early) place(i);
    if (overlap == Overlap::products_first && llvm::equal(order_.ops, body_.ops))
      return std::nullopt;
    return order_;
  }

private:
  SmallVector<int> those(function_ref<bool(const Node&)> matches) const {
    SmallVector<int> found;
    for (int i = 0; i < count_of(nodes_); ++i)
      if (matches(nodes_[i])) found.push_back(i);
    return found;
  }
  int position(const Node& node) const { return static_cast<int>(&node - nodes_.data()); }

  bool makes_operand(const Node& node) const {
    return node.op->opcode != Opcode::to_fragments && llvm::any_of(nodes_, [&](const Node& user) {
             return user.op->opcode == Opcode::to_fragments &&
                    llvm::is_contained(user.needs, position(node));
           });
  }

  /// A load for the producer is used only by a fill.
  bool is_for_consumers(const Node& load) const {
    return llvm::any_of(nodes_, [&](const Node& user) {
      return user.op->opcode != Opcode::ring_acquire &&
             llvm::is_contained(user.needs, position(load));
    });
  }

  /// Everything that these nodes need, from this trip or the last.
  std::vector<bool> closure(SmallVector<int> pending) const {
    std::vector<bool> reached(nodes_.size());
    while (!pending.empty())
      if (const int i = pending.pop_back_val(); !reached[i]) {
        reached[i] = true;
        pending.append(nodes_[i].needs);
        pending.append(nodes_[i].needs_from_last_trip);
      }
    return reached;
  }

  /// The nodes that need one of those in `reached`, and those themselves.
  std::vector<bool> dependents(std::vector<bool> reached) const {
    for (bool changed = true; std::exchange(changed, false);)
      for (const Node& node : nodes_)
        if (!reached[position(node)] &&
            llvm::any_of(llvm::concat<const int>(node.needs, node.needs_from_last_trip),
                         [&](int i) { return reached[i]; }))
          changed = reached[position(node)] = true;
    return reached;
  }

  /// Sets which nodes are early. False if a starter needs what must be late.
  bool divide(SmallVector<int> starters, Overlap overlap) {
    std::vector<bool> must_be_late(nodes_.size());
    for (const Node& node : nodes_)
      must_be_late[position(node)] =
          node.is_ordered || (node.is_product() && !llvm::is_contained(starters, position(node)));
    must_be_late = dependents(must_be_late);
    if (llvm::any_of(starters, [&](int i) { return must_be_late[i]; })) return false;
    // Whatever else uses the operands' sources goes with them, so that less is handed on.
    const bool is_chained = nodes_[products_.back()].depth > 0;
    if (overlap == Overlap::late_products)
      starters.append(those([&](const Node& node) {
        return (is_chained ? node.depth > 0 : is_arithmetic(*node.op)) &&
               !must_be_late[position(node)] && !only_prepares(*node.op);
      }));
    early_ = closure(starters);
    for (const int release : releases_)
      early_[release] = llvm::all_of(nodes_[release].needs, [&](int i) { return early_[i]; });

    for (const Node& node : nodes_) {
      if (early_[position(node)]) continue;
      order_.late.insert(node.op);
      // Only what has a variable of its own can be handed to the next trip.
      for (const int need : node.needs)
        for (const Value* result : nodes_[need].op->results)
          if (early_[need] && result->type.kind != Type::Kind::tile &&
              result->type.kind != Type::Kind::stage)
            return false;
    }
    for (const Value* carried : body_.arguments)
      if (const SmallVector<int, 1> source = graph_.source_of(carried);
          !source.empty() && !early_[source[0]])
        order_.late_carried.insert(carried);
    return true;
  }

  /// Whether a late operand can be made from what the trip before has handed on.
  bool is_free_to_pack(const Node& node) const {
    if (early_[position(node)] ||
        (node.op->opcode != Opcode::to_fragments && node.op->opcode != Opcode::to_shared))
      return false;
    return llvm::none_of(unplaced_slice(position(node)), [&](int i) {
      return nodes_[i].is_product() || nodes_[i].op->opcode == Opcode::ring_acquire;
    });
  }

  /// A node, and what it needs from its own trip that has no place yet, in program order.
  SmallVector<int> unplaced_slice(int last) const {
    DenseSet<int> seen;
    SmallVector<int> slice;
    for (SmallVector<int> pending = {last}; !pending.empty();)
      if (const int i = pending.pop_back_val();
          !placed_[i] && early_[i] == early_[last] && seen.insert(i).second) {
        slice.push_back(i);
        pending.append(nodes_[i].needs);
      }
    llvm::sort(slice);
    return slice;
  }

  void place(ArrayRef<int> targets) {
    for (const int target : targets)
      for (const int i : unplaced_slice(target)) {
        append(i);
        // A stage goes back as soon as it has been read.
        for (const int release : releases_)
          if (early_[release] == early_[i] && llvm::all_of(nodes_[release].needs, [&](int need) {
                return placed_[need] || early_[need] != early_[i];
              }))
            append(release);
      }
  }

  void append(int i) {
    if (placed_[i]) return;
    placed_[i] = true;
    order_.ops.push_back(nodes_[i].op);
  }

  const Block& body_;
  const Graph graph_;
  const std::vector<Node>& nodes_;
  SmallVector<int> products_, releases_;
  std::vector<bool> early_, placed_;
  LoopOrder order_;
};

} // namespace

std::optional<LoopOrder> order_loop(const Op& loop, Overlap overlap, const MemoryAnalysis& memory) {
  if (overlap == Overlap::as_written) return std::nullopt;
  return Scheduler(loop, memory).order(overlap);
}

} // namespace tilejit::codegen
