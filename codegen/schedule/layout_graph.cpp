#include "schedule/layout_graph.h"

#include "analysis/bit_classes.h"
#include "analysis/overlaps.h"
#include "analysis/positions.h"
#include "schedule/access.h"

#include <deque>

namespace tilejit::codegen {
namespace {

int thread_bits_of(const Block& block) { return team_of(block).thread_bits(); }

/// The more steps of a sort cross a bit, the nearer it is held: in registers, lanes, then warps.
Layout network_layout(const Op& op, const BitClasses& classes, const DenseMap<int, int>& steps) {
  const int bits = working_bits(op), thread_bits = thread_bits_of(*op.parent);
  SmallVector<uint32_t, 12> order = LinearMap::identity(bits).images;
  llvm::stable_sort(order, [&](uint32_t a, uint32_t b) {
    return steps.lookup(classes.of(op, log2_of(a))) > steps.lookup(classes.of(op, log2_of(b)));
  });
  return blocked_layout(order, bits - thread_bits, thread_bits);
}

DenseMap<int, int> count_sort_steps(const Function& function, const BitClasses& classes) {
  DenseMap<int, int> steps;
  ir::walk(*function.body, [&](const Op& op) {
    for (int i = 0; op.opcode == Opcode::sort_step && i < working_bits(op); ++i)
      if (op.get<ir::IndexBits>().mask & bit(i)) ++steps[classes.of(op, i)];
  });
  return steps;
}

/// Joining two tiles adds an index bit, and taking a half drops one; both are free in registers. So
/// a broadcast that doubles a tile leaves its elements in their threads, unless the next bit to go
/// lies across threads. Then registers take as many of the next to go as they can.
Layout doubled_layout(const Op& op, const Layout& half, const BitClasses& classes,
                      const Positions& positions) {
  const LinearMap to_half = LinearMap::moving(ir::source_bits(op));
  const auto in_whole = [&](uint32_t index_bit) { return to_half.inputs_reaching(index_bit); };
  Layout layout = half;
  for (LinearMap* map : {&layout.registers, &layout.threads})
    llvm::transform(map->images, map->images.begin(), in_whole);
  uint32_t* copy = llvm::find(layout.threads.images, 0);
  (copy != layout.threads.images.end() ? *copy : layout.registers.images.emplace_back()) =
      low_bits(to_half.bits()) & ~in_whole(~0U);

  const auto goes_at = [&](uint32_t index_bit) {
    for (const Op* fold : classes.reductions(classes.of(op, log2_of(index_bit))))
      if (positions.of(*fold).first > positions.of(op).first &&
          std::has_single_bit(fold->get<ir::IndexBits>().mask))
        return positions.of(*fold).first;
    return INT32_MAX;
  };
  SmallVector<uint32_t, 12> order = LinearMap::identity(to_half.bits()).images;
  llvm::stable_sort(order, [&](uint32_t a, uint32_t b) { return goes_at(a) < goes_at(b); });
  if (goes_at(order[0]) == INT32_MAX || layout.registers.reach() & order[0]) return layout;
  std::sort(order.begin() + layout.registers.bits(), order.end());
  return blocked_layout(order, layout.registers.bits(), layout.threads.bits());
}

uint32_t first_bits(ArrayRef<uint32_t> bits, int count) {
  uint32_t mask = 0;
  for (const uint32_t index_bit : bits.take_front(std::max(count, 0))) mask |= index_bit;
  return mask;
}

bool doubles(const Op& op) {
  return op.opcode == Opcode::broadcast && op.operands[0]->type.is_distributed() &&
         op.result()->type.size() == 2 * op.operands[0]->type.size();
}

} // namespace

LayoutGraph::LayoutGraph(const Function& function, const Request& request)
    : memory(function, request.facts), target_(request.target), uses_(function),
      largest_(largest_tile(*function.body)),
      multiplies_(ir::contains_op(*function.body, Opcode::mma)),
      beside_vectors_(taps_beside_vectors(memory)) {
  is_copy_ = memory.accesses.size() == 2 && MemoryOp(*memory.accesses[1]).writes() &&
             MemoryOp(*memory.accesses[1]).tile().size() == largest_;
  // A store cannot be widened, and converting the tile for a narrow one costs more than it saves.
  widens_rows_ =
      request.options.regroup && !multiplies_ && llvm::none_of(memory.accesses, [&](const Op* op) {
        const MemoryOp access(*op);
        return access.writes() && access.tile().bytes() >= 1024 &&
               memory.addressing(access).vector_bits == 0;
      });
  ir::walk(*function.body, [&](const Op& op) { find_regenerated(op); });
  const BitClasses classes(function);
  const DenseMap<int, int> sort_steps = count_sort_steps(function, classes);
  const auto between_taps = bits_between_taps(memory);
  std::vector<Seed> accumulators, fragments;
  DenseMap<const void*, const Op*> doublings;
  /// Ranked by the tile's bits, and then by its vector's; below 0 if it is no access. Sorts lead.
  std::vector<std::pair<std::pair<int, int>, Seed>> others;

  const Op* misaligned = multiplies_ ? nullptr : misaligned_in_loops();
  ir::walk(*function.body, [&](const Op& op) {
    if (op.annotations.has<Boxes>() || (op.results.size() == 1 && is_regenerated(op.result())))
      return;
    connect(op);
    if (doubles(op)) doublings[&op] = &op;
    const int bits = working_bits(op), thread_bits = thread_bits_of(*op.parent);
    if (op.opcode == Opcode::mma) {
      accumulators.emplace_back(&op, op.annotations.get<Product>().layouts.accumulator.distinct());
    } else if (op.opcode == Opcode::to_fragments) {
      fragments.emplace_back(&op, codegen::layout_of(op.result()).distinct());
    } else if (op.opcode == Opcode::sort_step) {
      others.push_back({{INT32_MAX, bits}, {&op, network_layout(op, classes, sort_steps)}});
    } else if (MemoryOp::matches(op)) {
      const Addressing found = addressing(MemoryOp(op));
      // A reduction of a much smaller tile is cheap in any layout.
      uint32_t kept = classes.crossed(op, bits - 3);
      if (!kept && !MemoryOp(op).tile().has_dead())
        kept = first_bits(between_taps.lookup(&op), bits - thread_bits - found.vector_bits);
      preferred_[&op] = preferred_layout(MemoryOp(op), found, thread_bits, kept);
      // Converting a tile for a store that is misaligned costs more than wide loads save.
      const bool leads =
          !multiplies_ &&
          (found.dense_axis >= 0 || (MemoryOp(op).writes() && found.contiguous_bits >= lane_bits &&
                                     size_of(MemoryOp(op).tile().dtype) << found.vector_bits < 8));
      others.push_back({{bits, leads || &op == misaligned ? lane_bits : found.vector_bits},
                        {&op, preferred_[&op]}});
    } else if (op.opcode == Opcode::read_shared) {
      const int size = size_of(op.result()->type.dtype);
      const int vector_bits = std::clamp(bits - thread_bits, 0, log2_of(max_vector_bytes / size));
      others.push_back(
          {{bits, vector_bits},
           {&op, blocked_layout(op.operands[0]->annotations.get<SharedLayout>().order(),
                                vector_bits, thread_bits, classes.crossed(op),
                                std::max(3, log2_of(sector_bytes / size) - vector_bits))}});
    } else if (bits > 0) {
      others.push_back({{bits, -1}, {&op, default_layout(bits, *op.parent, classes.crossed(op))}});
    }
    if (op.kind() == OpKind::control)
      for (const Value* result : op.results)
        others.push_back(
            {{result->type.bits(), -2}, {result, default_layout(result->type.bits(), *op.parent)}});
  });

  layouts_.insert(fragments.begin(), fragments.end());
  spread(accumulators);
  spread(fragments);
  llvm::stable_sort(others, [](const auto& a, const auto& b) { return a.first > b.first; });
  const Positions positions(*function.body);
  for (Seed& seed : llvm::make_second_range(others)) {
    if (layouts_.count(seed.first)) continue;
    if (const Op* op = doublings.lookup(seed.first); op && layouts_.count(op->operands[0]))
      seed.second = doubled_layout(*op, layouts_[op->operands[0]], classes, positions);
    spread(seed);
  }
}

/// One of the largest accesses in loops, if half of those have no vectors. They would be converted
/// on every trip, and what follows a loop only once.
const Op* LayoutGraph::misaligned_in_loops() const {
  const Op* first = nullptr;
  int excess = 0;
  for (const Op* op : memory.accesses) {
    const Op* loop = op->enclosing_loop();
    if (!loop || loop->annotations.has<OverTiles>() || MemoryOp(*op).tile().size() < largest_)
      continue;
    const Addressing found = addressing(MemoryOp(*op));
    const bool is_misaligned =
        !found.vector_bits && found.contiguous_bits >= lane_bits && !beside_vectors_.contains(op);
    excess += is_misaligned ? 1 : -1;
    if (is_misaligned && !first) first = op;
  }
  return excess >= 0 ? first : nullptr;
}

Layout LayoutGraph::layout_of(const void* node, const Block& block) const {
  const auto found = layouts_.find(node);
  return found == layouts_.end() ? Layout::scalar(thread_bits_of(block)) : found->second;
}

Layout LayoutGraph::default_layout(int bits, const Block& block, uint32_t crossed) {
  const int thread_bits = thread_bits_of(block);
  return blocked_layout(LinearMap::identity(bits).images, std::clamp(bits - thread_bits, 0, 2),
                        thread_bits, crossed);
}

Addressing LayoutGraph::addressing(const MemoryOp& access) const {
  if (access.op.opcode == Opcode::atomic)
    return atomic_addressing(access, memory.addressing(access), uses_, target_);
  if (access.op.opcode != Opcode::tile_load) return memory.addressing(access);
  const Addressing widened = memory.widened(access);
  // Cutting a vector takes more instructions than loading 8 elements one by one, though not 16. It
  // still pays where the vectors go straight to a store.
  const int element_bytes = size_of(access.tile().dtype);
  const bool pays = (element_bytes == 1 || is_copy_) &&
                    element_bytes << widened.contiguous_bits >= 1024 && access.has_scalar_indices();
  return team_of(*access.op.parent).is_producer || (widens_rows_ && pays)
             ? widened
             : memory.addressing(access);
}

Access LayoutGraph::plan_access(const MemoryOp& access) const {
  const Block& block = *access.op.parent;
  const Addressing found = addressing(access);
  const auto in = [&](const Layout& layout) {
    Access plan = codegen::plan_access(access, memory, found, layout);
    plan.is_reduction =
        access.op.opcode == Opcode::atomic && adds_without_reply(access, uses_, target_);
    return plan;
  };
  const Layout given = layout_of(&access.op, block), preferred = preferred_.lookup(&access.op);
  if (access.op.opcode == Opcode::copy_async) return in(preferred);
  const int64_t size = access.tile().size();
  // Every warp would walk the same far-apart elements, and each takes a line of the L1.
  if (!multiplies_ && !access.writes() && !found.contiguous_bits && access.has_scalar_indices() &&
      given.size() >= 8 * preferred.size() && given.lanes().reach() && !access.op.enclosing_loop())
    return in(preferred);
  if (size <= team_of(block).threads || (size * 8 <= largest_ && !access.writes()))
    return in(given);
  // Most of its elements will come from the thread's own vectors.
  if (beside_vectors_.contains(&access.op) && given.leading_in_registers(found.order) >= 2 &&
      given.size() <= Access::most_skipped)
    return in(given);
  if (!access.writes() && holds_whole_vectors(found, given, size_of(access.tile().dtype)))
    return in(given);
  // A tensor core's fragment gives a thread only two neighbours.
  if (const Layout wider = with_whole_vectors(found, given);
      multiplies_ && swaps_lanes_with_registers(given, wider))
    return in(wider);
  // stmatrix makes a large result into whole vectors for less than its narrow stores would cost.
  if (multiplies_ && access.writes() && target_.has_stmatrix() && found.vector_bits == 3 &&
      given.size() >= 64 && given.leading_in_registers(found.order) < 3)
    return in(preferred);
  return in(coalesces_poorly(found, given, preferred, size_of(access.tile().dtype)) ? preferred
                                                                                    : given);
}

void LayoutGraph::find_regenerated(const Op& op) {
  const bool is_cheap =
      op.opcode == Opcode::iota || op.kind() == OpKind::rearrange || ir::is_primitive(op.opcode);
  if (!is_cheap || !op.result()->type.is_distributed() || (multiplies_ && is_long_division(op)))
    return;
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

void LayoutGraph::spread(ArrayRef<Seed> seeds) {
  // Edges between equal layouts go first, so that a clash lands where the shape changes anyway.
  std::deque<Seed> waiting;
  const auto settle = [&](const void* node) {
    for (const Edge& edge : edges_[node]) {
      if (layouts_.count(edge.to)) continue;
      if (edge.map.is_identity())
        waiting.emplace_front(edge.to, layouts_[node]);
      else
        waiting.emplace_back(edge.to, layouts_[node].through(edge.map));
    }
  };
  layouts_.insert(seeds.begin(), seeds.end());
  for (const Seed& seed : llvm::reverse(seeds)) settle(seed.first);
  while (!waiting.empty()) {
    const auto [node, layout] = waiting.front();
    waiting.pop_front();
    if (layouts_.try_emplace(node, layout).second) settle(node);
  }
}

} // namespace tilejit::codegen
