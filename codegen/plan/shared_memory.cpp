// Shared memory holds, in this order: scratch, which ops reuse once its contents are dead; each
// warp's staging for TMA stores; the rings, with as many stages as fit; and their barriers.
#include "plan/planning.h"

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

Scratch for_partials(const Op& op, const Plan& plan, int parts, int budget) {
  const Layout layout = plan.layout_of(op.result());
  const int owners = plan.threads >> std::popcount(layout.copies());
  int bytes_each = 0;
  for (const Value* result : op.results)
    bytes_each += aligned(int64_t{owners} * parts * size_of(result->type.dtype), max_vector_bytes);
  return in_rounds(layout.size(), bytes_each, budget);
}

Scratch scratch_for(const Op& op, const Plan& plan) {
  if (op.operands.empty() || op.results.empty() || op.operands[0]->type.kind != Type::Kind::tile)
    return {};
  const int budget = plan.rings.empty() ? 32768 : 16384;
  const Type& type = op.operands[0]->type;
  const int element_bytes = size_of(type.dtype),
            tile_bytes = static_cast<int>(std::min<int64_t>(type.bytes(), budget));
  const Layout layout = plan.layout_of(op.operands[0]);
  const auto exchange = [&](uint32_t index_bits) {
    if (!warp_bits_along(layout, index_bits)) return Scratch{};
    int widest = 0;
    for (const Value* x : op.operands) widest = std::max(widest, size_of(x->type.dtype));
    return in_rounds(std::min(layout.size(), 8), plan.threads * widest, budget);
  };

  switch (op.opcode) {
  case Opcode::to_shared: return {.bytes = static_cast<int>(type.bytes())};
  case Opcode::convert_layout: {
    const Layout wanted = plan.layout_of(op.result());
    if (!std::holds_alternative<ir::Count>(op.attribute) &&
        (register_map(layout, wanted) || trades_lanes_for_registers(layout, wanted)))
      return {};
    return {.bytes = tile_bytes, .offsets = exchange_layout(layout, wanted, element_bytes, budget)};
  }
  case Opcode::take: {
    LinearMap offsets = LinearMap::identity(type.bits());
    for (uint32_t& offset : offsets.images) offset *= element_bytes;
    return {.bytes = tile_bytes, .offsets = offsets};
  }
  case Opcode::reduce: {
    const int parts = 1 << std::popcount(warp_bits_along(layout, op.get<ir::IndexBits>().mask));
    return parts == 1 ? Scratch{} : for_partials(op, plan, parts, budget);
  }
  case Opcode::cluster_reduce: return for_partials(op, plan, plan.grid.cluster, INT32_MAX);
  case Opcode::scan: return exchange(type.axis_mask(op.get<ir::ScanAxis>().axis));
  case Opcode::butterfly: return exchange(op.get<ir::IndexBits>().mask);
  default: return {};
  }
}

/// First fit, in program order.
class ScratchAllocator {
public:
  ScratchAllocator(const Function& function, Plan& plan) {
    DenseMap<const Value*, const Op*> last_reader;
    ir::walk(*function.body, [&](const Op& op) {
      for (const Value* operand : op.operands)
        if (operand->defined_by(Opcode::to_shared))
          last_reader[operand] = &op.ancestor_in(*operand->block());
      if (const Scratch scratch = scratch_for(op, plan); scratch.bytes) plan.scratch[&op] = scratch;
    });

    // Small buffers get bytes of their own, which saves the barrier before reuse. Other blocks of
    // a cluster write at times of their own, so those buffers must have them.
    DenseSet<const Op*> placed;
    ir::walk(*function.body, [&](const Op& op) {
      const auto found = plan.scratch.find(&op);
      if (found == plan.scratch.end() || op.opcode == Opcode::to_shared) return;
      if (op.opcode != Opcode::cluster_reduce && (found->second.bytes > 512 || end > 2048)) return;
      found->second.offset = end;
      end += aligned(found->second.bytes, line_bytes);
      placed.insert(&op);
    });
    const int start = end;
    ir::walk(*function.body, [&](const Op& op) {
      llvm::erase_if(live_, [&](Buffer& buffer) {
        buffer.was_reached |= &op == buffer.last_reader;
        return buffer.was_reached && &op != buffer.last_reader &&
               !op.is_inside(*buffer.last_reader);
      });
      const auto found = plan.scratch.find(&op);
      if (found == plan.scratch.end() || placed.contains(&op)) return;
      const bool lasts = op.opcode == Opcode::to_shared;
      Scratch& scratch = found->second;
      scratch.offset = first_fit(start, scratch.bytes, lasts ? swizzle_alignment : line_bytes);
      end = std::max(end, scratch.offset + scratch.bytes);
      if (lasts) live_.push_back({scratch.offset, scratch.bytes, last_reader.lookup(op.result())});
    });
  }

  int end = 0;

private:
  struct Buffer {
    int offset, bytes;
    const Op* last_reader;
    bool was_reached = false;
  };

  int first_fit(int offset, int bytes, int alignment) {
    llvm::sort(live_, [](const Buffer& a, const Buffer& b) { return a.offset < b.offset; });
    for (const Buffer& buffer : live_)
      if (aligned(offset, alignment) + bytes > buffer.offset) offset = buffer.offset + buffer.bytes;
    return aligned(offset, alignment);
  }

  std::vector<Buffer> live_;
};

/// Lays out everything after the scratch, and returns the total.
int place(const Function& function, Plan& plan, int end, int stages) {
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode != Opcode::tile_store) return;
    const AccessPlan& access = plan.accesses[&op];
    if (access.path != Path::tma) return;
    const Scratch staging{access.boxes.bytes * access.staging_slots * plan.threads / warp_size,
                          aligned(end)};
    plan.scratch[&op] = staging;
    end = staging.offset + staging.bytes;
  });
  // A ring outside all loops is filled once a tile; it only needs depth if there is no other.
  const bool any_in_loop = llvm::any_of(plan.rings, [](const Ring& ring) { return ring.in_loop; });
  for (Ring& ring : plan.rings) {
    ring.stages = ring.lender ? 0 : ring.in_loop ? stages : any_in_loop ? 1 : std::min(stages, 2);
    ring.offset = aligned(end);
    end = ring.offset + ring.stages * ring.stage_bytes;
  }
  for (Ring& ring : plan.rings) ring.barriers = std::exchange(end, end + 16 * ring.stages);
  return end;
}

void give_up_tma_stores(Plan& plan) {
  for (auto& [op, access] : plan.accesses)
    if (access.path == Path::tma) {
      access.path = Path::plain;
      access.limit = "no shared memory is left to stage a TMA store";
      plan.scratch.erase(op);
    }
}

} // namespace

void allocate_shared(const Function& function, Plan& plan) {
  const int scratch = ScratchAllocator(function, plan).end;
  const auto fits = [&](int stages) {
    plan.shared_bytes = place(function, plan, scratch, stages);
    return plan.shared_bytes <= plan.target.shared_per_block;
  };
  const int asked = plan.options.stages;
  int stages = asked ? asked : plan.uses(Engine::wgmma) ? 6 : 4;
  if (!fits(asked ? asked : 2)) give_up_tma_stores(plan);
  while (!fits(stages) && stages > 1 && !asked) --stages;
  if (plan.shared_bytes > plan.target.shared_per_block) {
    Location at = function.at;
    ir::walk(*function.body, [&](const Op& op) { at = op.opcode == Opcode::mma ? op.at : at; });
    fail(
        at,
        "the kernel needs {} bytes of shared memory, but a block on {} has {}; use smaller tiles{}",
        plan.shared_bytes, plan.target.name, plan.target.shared_per_block,
        asked > 1 ? " or fewer stages" : "");
  }
  if (llvm::any_of(plan.rings, [](const Ring& ring) { return ring.in_loop; }))
    plan.note("a producer keeps up to {} stages ahead", stages);
}

} // namespace tilejit::codegen
