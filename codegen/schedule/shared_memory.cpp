#include "schedule/shared_memory.h"

#include "analysis/positions.h"
#include "analysis/stages.h"

namespace tilejit::codegen {
namespace {

/// The period of the widest swizzle.
constexpr int swizzle_alignment = 1024;

int aligned(int64_t bytes, int alignment = swizzle_alignment) {
  return static_cast<int>(round_up(bytes, alignment));
}

uint32_t warp_bits_along(const Layout& layout, uint32_t index_bits) {
  return layout.threads.inputs_reaching(index_bits) >> lane_bits;
}

/// Space for each thread's `registers`, of `bytes_each` over all threads, in rounds if need be.
Scratch in_rounds(int registers, int bytes_each, int budget) {
  const int at_once =
      std::min<int>(registers, std::bit_floor<unsigned>(std::max(budget / bytes_each, 1)));
  return {.bytes = at_once * bytes_each, .registers_at_once = at_once};
}

Scratch for_partials(const Op& op, int parts, int budget) {
  const Layout layout = layout_of(op.result());
  const int owners = 1 << (layout.threads.bits() - std::popcount(layout.copies()));
  int bytes_each = 0;
  for (const Value* result : op.results)
    bytes_each += aligned(int64_t{owners} * parts * size_of(result->type.dtype), max_vector_bytes);
  return in_rounds(layout.size(), bytes_each, budget);
}

struct Buffer {
  const Op* op;
  Interval lifetime;
  int bytes, alignment, offset = 0;
};

/// wgmma goes on reading an operand until the wait, which may be in the loop's next trip.
DenseMap<const Value*, Interval> operand_lifetimes(const Function& function,
                                                   const Positions& positions) {
  const Uses uses(function);
  DenseMap<const Value*, Interval> lifetimes;
  for (const Value* operand :
       results_where(*function.body, [](const Op& op) { return op.opcode == Opcode::to_shared; }))
    lifetimes[operand] = positions.lifetime(operand, uses);
  const auto extend = [&](const Block& block) {
    for_each_wait(block, [&](const Op& product, const Op* wait) {
      const Interval running = positions.of(wait ? *wait : *block.parent);
      for (const Value* operand : product.operands)
        if (const auto found = lifetimes.find(operand); found != lifetimes.end())
          found->second = {std::min(found->second.first, running.first),
                           std::max(found->second.last, running.last)};
    });
  };
  extend(*function.body);
  ir::walk(*function.body, [&](const Op& op) {
    for (const Block* region : op.regions) extend(*region);
  });
  return lifetimes;
}

/// First fit, in program order. Returns the end.
int place_scratch(const Function& function, SharedMap& map) {
  const Positions positions(*function.body);
  const DenseMap<const Value*, Interval> lifetimes = operand_lifetimes(function, positions);
  std::vector<Buffer> buffers, own;
  int small_bytes = 0;
  ir::walk(*function.body, [&](const Op& op) {
    const Scratch* scratch = op.annotations.find<Scratch>();
    if (!scratch) return;
    const bool is_operand = op.opcode == Opcode::to_shared,
               is_store = op.opcode == Opcode::tile_store || writes_by_tma(op);
    // Small buffers get bytes of their own, which saves the barrier before reuse. So do those that
    // are written at times of their own: by the producer, by single warps, or by other blocks.
    const bool is_small = !is_operand && scratch->bytes <= 512 && small_bytes <= 2048;
    if (is_small) small_bytes += aligned(scratch->bytes, line_bytes);
    const bool is_own = is_small || MemoryOp::matches(op) || op.opcode == Opcode::cluster_reduce ||
                        team_of(*op.parent).is_producer;
    const int first = positions.of(op).first;
    (is_own ? own : buffers)
        .push_back({&op, is_operand ? lifetimes.lookup(op.result()) : Interval{first, first},
                    scratch->bytes, is_operand || is_store ? swizzle_alignment : line_bytes});
  });

  int end = 0;
  llvm::stable_sort(buffers, [](const Buffer& a, const Buffer& b) {
    return a.lifetime.first < b.lifetime.first;
  });
  std::vector<Buffer> live; // by offset
  for (Buffer buffer : buffers) {
    llvm::erase_if(live,
                   [&](const Buffer& other) { return !other.lifetime.overlaps(buffer.lifetime); });
    auto next = live.begin();
    for (; next != live.end() && buffer.offset + buffer.bytes > next->offset; ++next)
      buffer.offset = aligned(next->offset + next->bytes, buffer.alignment);
    live.insert(next, buffer);
    map.scratch_offsets[buffer.op] = buffer.offset;
    end = std::max(end, buffer.offset + buffer.bytes);
  }
  llvm::stable_sort(own,
                    [](const Buffer& a, const Buffer& b) { return a.alignment > b.alignment; });
  for (const Buffer& buffer : own)
    end = (map.scratch_offsets[buffer.op] = aligned(end, buffer.alignment)) + buffer.bytes;
  return end;
}

struct RingDemand {
  const Op* op;
  Ring ring;
  int held;
  int fills = 1; ///< in one trip of a loop, or else for one tile
  bool is_in_loop = false;
  int wanted = 0;
};

std::vector<RingDemand> ring_demands(const Function& function) {
  const DenseMap<const Value*, int> held = stages_held(function);
  std::vector<RingDemand> rings;
  DenseMap<const Value*, size_t> numbers;
  DenseMap<std::pair<const Value*, const Op*>, int> fills;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::make_ring) {
      numbers[op.result()] = rings.size();
      rings.push_back({&op, op.annotations.get<Ring>(), held.lookup(op.result())});
    }
    if (op.opcode != Opcode::ring_acquire) return;
    RingDemand& ring = rings[numbers[op.operands[0]]];
    const Op* loop = op.enclosing_loop();
    const bool is_in_loop = loop && !loop->annotations.has<OverTiles>();
    const Pipelined* pipelined = loop ? loop->annotations.find<Pipelined>() : nullptr;
    const int count = ++fills[{op.operands[0], loop}] / (pipelined ? pipelined->unrolled : 1);
    if (is_in_loop >= ring.is_in_loop)
      ring.fills = std::max(is_in_loop == ring.is_in_loop ? ring.fills : 1, count);
    ring.is_in_loop |= is_in_loop;
  });
  return rings;
}

/// Enough trips to cover the way from memory. Small ones need more, and so does a small grid, whose
/// blocks have an SM to themselves.
int trips_ahead(const Function& function, const Request& request, ArrayRef<RingDemand> rings,
                int taken) {
  int trip_bytes = 1;
  for (const RingDemand& ring : rings)
    (ring.is_in_loop ? trip_bytes : taken) += ring.fills * ring.ring.stage_bytes;
  const int64_t blocks = int64_t{4} << request.facts.grid.total_bits;
  const int bytes = request.target.shared_per_block /
                    static_cast<int>(std::min<int64_t>(cdiv(blocks, 2 * request.target.sms), 6));
  const int least = ir::contains_op(*function.body, Opcode::wgmma) ? 6 : 4;
  constexpr int most = 16;
  return std::clamp((bytes - taken - 2 * request.target.shared_reserved()) / trip_bytes, least,
                    most);
}

} // namespace

Scratch scratch_for(const Op& op, const Target& target, bool beside_rings, int cluster) {
  if (op.operands.empty() || op.results.empty() || op.operands[0]->type.kind != Type::Kind::tile)
    return {};
  const int budget = beside_rings ? 16384 : 32768;
  const Type& type = op.operands[0]->type;
  const int element_bytes = size_of(type.dtype),
            tile_bytes = static_cast<int>(std::min<int64_t>(type.bytes(), budget));
  const Layout layout = layout_of(op.operands[0]);
  const auto exchange = [&](uint32_t index_bits) {
    if (!warp_bits_along(layout, index_bits)) return Scratch{};
    int widest = 0;
    for (const Value* x : op.operands) widest = std::max(widest, size_of(x->type.dtype));
    return in_rounds(std::min(layout.size(), 8), team_of(*op.parent).threads * widest, budget);
  };

  switch (op.opcode) {
  case Opcode::to_shared: return {.bytes = static_cast<int>(type.bytes())};
  case Opcode::convert_layout: {
    const Layout wanted = layout_of(op.result());
    if (!op.annotations.has<FromOwners>() &&
        (register_map(layout, wanted) || swaps_lanes_with_registers(layout, wanted)))
      return {};
    return {.bytes = tile_bytes,
            .offsets =
                exchange_layout(layout, wanted, element_bytes, budget, target.has_stmatrix())};
  }
  case Opcode::take: {
    LinearMap offsets = LinearMap::identity(type.bits());
    for (uint32_t& offset : offsets.images) offset *= element_bytes;
    return {.bytes = tile_bytes, .offsets = offsets};
  }
  case Opcode::histogram: return {.bytes = static_cast<int>(op.result()->type.bytes())};
  case Opcode::reduce: {
    const int parts = 1 << std::popcount(warp_bits_along(layout, op.get<ir::IndexBits>().mask));
    return parts == 1 ? Scratch{} : for_partials(op, parts, budget);
  }
  case Opcode::cluster_reduce: return for_partials(op, cluster, INT32_MAX);
  case Opcode::scan: return exchange(type.axis_mask(op.get<ir::ScanAxis>().axis));
  case Opcode::sort_step:
  case Opcode::butterfly: return exchange(op.get<ir::IndexBits>().mask);
  default: return {};
  }
}

SharedMap map_shared_memory(const Function& function, const Request& request, int blocks_per_sm) {
  const int room =
      request.target.shared_per_sm() / blocks_per_sm - request.target.shared_reserved();
  SharedMap map;
  map.bytes = place_scratch(function, map);
  std::vector<RingDemand> rings = ring_demands(function);
  if (rings.empty()) return map;

  constexpr int barrier_bytes = 16, most_stages = 16;
  const bool alternates = team_of(*function.body).alternates;
  map.scratch_bytes = aligned(map.bytes);
  // After its barriers, a ring has room for the teams to leave each other their place in it.
  const int place_bytes = alternates ? barrier_bytes : 0;
  const int start = map.scratch_bytes * (1 + alternates), asked = request.options.stages;
  const int trips = asked ? asked : trips_ahead(function, request, rings, start);
  const auto in_loops = llvm::count_if(rings, [](const RingDemand& x) { return x.is_in_loop; });
  const bool has_loops = in_loops > 0;
  int total = start;
  for (RingDemand& ring : rings) {
    // A ring outside all loops is filled once a tile. Where a tile waits for one large fill alone,
    // it pays to fetch the next tile's.
    const bool runs_ahead = in_loops + 1 == count_of(rings) && ring.ring.stage_bytes >= 16384;
    ring.wanted = ring.is_in_loop ? trips * ring.fills
                  : has_loops     ? 1 + runs_ahead
                                  : std::min(trips, 2) * ring.fills;
    if (!asked) ring.wanted = std::min(ring.wanted, most_stages);
    ring.ring.stages = std::max(ring.held, asked && ring.is_in_loop ? ring.wanted : 1);
    total += ring.ring.stages * (ring.ring.stage_bytes + barrier_bytes) + place_bytes;
  }
  // Each further stage goes to the ring that is the fewest trips deep. Loops come first: a second
  // stage outside them waits until theirs are more than two trips deep.
  constexpr double trips_for_outer_stage = 2.25;
  const auto depth = [&](const RingDemand& ring) {
    return ring.ring.stages *
           (has_loops && !ring.is_in_loop ? trips_for_outer_stage : 1.0 / ring.fills);
  };
  for (;;) {
    RingDemand* shallowest = nullptr;
    for (RingDemand& ring : rings)
      if (ring.ring.stages < ring.wanted && total + ring.ring.stage_bytes + barrier_bytes <= room &&
          (!shallowest || depth(ring) < depth(*shallowest)))
        shallowest = &ring;
    if (!shallowest) break;
    ++shallowest->ring.stages;
    total += shallowest->ring.stage_bytes + barrier_bytes;
  }

  map.bytes = start;
  for (RingDemand& ring : rings)
    ring.ring.offset =
        std::exchange(map.bytes, map.bytes + ring.ring.stages * ring.ring.stage_bytes);
  for (RingDemand& ring : rings) {
    ring.ring.barriers =
        std::exchange(map.bytes, map.bytes + ring.ring.stages * barrier_bytes + place_bytes);
    map.rings[ring.op] = {ring.ring, ring.held};
  }
  return map;
}

} // namespace tilejit::codegen
