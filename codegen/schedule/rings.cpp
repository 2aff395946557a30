// Producer and consumers pass through fills in the same order, so fills that are never held at once
// can take turns in one ring: two loops in a row, the taps of a convolution, or a residual after
// the last trip. This is the colouring of an interval graph.
#include "schedule/steps.h"

#include <set>

namespace tilejit::codegen {
namespace {

struct Reader {
  const Op* product;
  Engine engine;
};

class RingChooser {
public:
  RingChooser(const Survey& survey, Schedule& schedule) : survey_(survey), schedule_(schedule) {
    for (const Op* op : survey.products)
      for (const Operand& operand : schedule.products[op].operands)
        if (operand.load)
          readers_[operand.load].push_back({op, schedule.products[op].product.engine});
    for (Fill& fill : schedule.fills) {
      fill.last_reader = last_reader(fill);
      lay_out(fill);
    }

    // Loops have first choice, and the largest fill sets a ring's size.
    llvm::stable_sort(schedule.fills, [&](const Fill& a, const Fill& b) {
      return std::tuple(!is_optional(a), bool(loop_of(a)), a.bytes()) >
             std::tuple(!is_optional(b), bool(loop_of(b)), b.bytes());
    });
    std::vector<Fill> placed;
    for (Fill& fill : schedule.fills)
      if (place(fill, placed)) placed.push_back(fill);
    schedule.fills = std::move(placed);
    for (Fill& fill : schedule.fills) add_fences(fill);
  }

private:
  static const Op* loop_of(const Fill& fill) { return fill.copies[0].load->enclosing_loop(); }
  Interval held(const Fill& fill) const {
    return {survey_.positions.of(*fill.copies[0].load).first,
            survey_.positions.of(*fill.last_reader).last};
  }
  /// Outside loops, only what a product waits for is worth a ring of its own.
  bool is_optional(const Fill& fill) const { return !loop_of(fill) && !fill.feeds_product; }

  /// The offset of the last element that a wgmma reads of one operand.
  int64_t last_read(const Op& op, int position) const {
    const ProductPlan& plan = schedule_.products[&op];
    const MmaLayouts& layouts = plan.product.layouts;
    const ProductShape shape(op, plan.product.exchanged);
    const bool is_left = position == plan.product.exchanged;
    const uint32_t warpgroup = layouts.accumulator.threads(schedule_.threads - warpgroup_size);
    const WgmmaPiece piece = wgmma_pieces(shape, layouts).back();
    const uint32_t corner = layouts.accumulator.registers(piece.first_register) | warpgroup;
    const int64_t other = is_left ? shape.row(corner) + 63 : shape.column(corner) + piece.n - 1;
    const Type& type = op.operands[position]->type;
    const int last = type.rank() - 1;
    return plan.operands[position].layout.plain((shape.live_k - 1)
                                                    << type.first_bit(last - position) |
                                                other << type.first_bit(last - 1 + position));
  }

  /// Copies and wgmma leave out what is dead, where threads would not.
  int dead_bytes(const Copy& copy) const {
    const Type& type = copy.load->result()->type;
    if (copy.engine == CopyEngine::stores || !type.has_dead() ||
        is_read_by_threads(copy.load->result()))
      return 0;
    uint32_t last = 0;
    for (int axis = 0; axis < type.rank(); ++axis)
      last |= (type.shape[axis] - 1) << type.first_bit(axis);
    int64_t end = copy.layout.plain(last) + 1;
    for (const uint32_t corner :
         copy.boxes ? copy.boxes->live_corners(type) : SmallVector<uint32_t>())
      end = std::max<int64_t>(end, copy.layout.plain(corner) + copy.boxes->bytes_each(type.dtype));
    for (const LoadedOperand& operand : survey_.operands_from(*copy.load))
      end = std::max(end, last_read(*operand.product, operand.position) + 1);
    return static_cast<int>(type.bytes() -
                            std::min(round_up(end, copy.layout.alignment()), type.bytes()));
  }

  void lay_out(Fill& fill) const {
    SmallVector<Copy*> copies(llvm::make_pointer_range(fill.copies));
    for (Copy* copy : copies) copy->dead_bytes = dead_bytes(*copy);
    llvm::stable_sort(copies, [](const Copy* a, const Copy* b) { return a->bytes() > b->bytes(); });
    int end = 0;
    for (Copy* copy : copies) {
      copy->layout.start = static_cast<int>(round_up(end, copy->layout.alignment()));
      end = copy->layout.start + copy->bytes();
      for (const Reader& reader : readers_.lookup(copy->load))
        for (Operand& operand : schedule_.products[reader.product].operands)
          if (operand.load == copy->load) operand.layout.start = copy->layout.start;
    }
  }

  const Op* last_reader(const Fill& fill) const {
    const Op* last = fill.copies[0].load;
    const auto reach = [&](const Op& op) {
      const Op& ancestor = op.ancestor_in(fill.block());
      if (survey_.positions.of(ancestor).first > survey_.positions.of(*last).first)
        last = &ancestor;
    };
    for (const Copy& copy : fill.copies) {
      reach(*copy.load);
      for (const Reader& reader : readers_.lookup(copy.load)) reach(*reader.product);
    }
    return last;
  }

  bool may_share(const Fill& fill, const Fill& other) const {
    // Within a loop, a small fill would waste much of each stage.
    const bool wastes =
        loop_of(fill) && loop_of(fill) == loop_of(other) && 4 * fill.bytes() < 3 * other.bytes();
    return !held(fill).overlaps(held(other)) && !wastes;
  }

  /// Cuts a tile that only threads read along its last index bits, until it fits a stage.
  bool cut_to_fit(Fill& fill, int stage_bytes) const {
    Copy& copy = fill.copies[0];
    // The pieces wait in registers for one another.
    constexpr int most_registers = 64;
    if (fill.copies.size() > 1 || !copy.boxes || copy.load->result()->type.has_dead() ||
        copy.bytes() > most_registers * 4 * schedule_.threads)
      return false;
    const SmallVector<uint32_t> order = copy.layout.order();
    for (const uint32_t index_bit : llvm::reverse(order)) {
      if (copy.bytes() <= stage_bytes || !(copy.boxes->between & index_bit)) break;
      copy.piece_bits |= index_bit;
    }
    return copy.bytes() <= stage_bytes;
  }

  bool place(Fill& fill, ArrayRef<Fill> placed) {
    std::vector<Ring>& rings = schedule_.rings;
    std::vector<bool> is_barred(rings.size());
    for (const Fill& other : placed)
      if (!may_share(fill, other)) is_barred[other.ring] = true;
    for (fill.ring = 0; fill.ring < count_of(rings); ++fill.ring) {
      if (is_barred[fill.ring]) continue;
      if (Fill cut = fill; is_optional(fill) && cut_to_fit(cut, rings[fill.ring].stage_bytes))
        fill = cut;
      if (fill.bytes() <= rings[fill.ring].stage_bytes &&
          (!is_optional(fill) || fill.copies[0].boxes))
        break;
    }
    if (fill.ring == count_of(rings) && is_optional(fill)) return false;
    if (fill.ring == count_of(rings)) rings.emplace_back();

    Ring& ring = rings[fill.ring];
    // Every stage must start at a period of the widest swizzle.
    ring.stage_bytes =
        std::max(ring.stage_bytes, static_cast<int>(round_up(fill.bytes(), 8 * line_bytes)));
    for (const Copy& copy : fill.copies) {
      (copy.engine == CopyEngine::tma        ? ring.by_tma
       : copy.engine == CopyEngine::cp_async ? ring.by_cp_async
                                             : ring.by_stores) = true;
      for (const Reader& reader : readers_.lookup(copy.load))
        ring.polls |= loop_of(fill) && reader.engine != Engine::wgmma;
      ring.is_paired |= copy.boxes && copy.boxes->multicasts;
      if (copy.boxes)
        by_tma_[fill.ring].insert({copy.layout.start, copy.layout.start + copy.bytes() - 1});
    }
    return true;
  }

  /// Whether anything but wgmma reads `tile`, which is a load or a view of one.
  bool is_read_by_threads(const Value* tile) const {
    return llvm::any_of(survey_.uses.of(tile), [&](const Uses::Use& use) {
      const Op& op = *use.op;
      if (op.kind() == OpKind::rearrange ||
          (op.opcode == Opcode::cast && op.result()->type.dtype == tf32))
        return is_read_by_threads(op.result());
      if (op.opcode != Opcode::mma || use.position > 1) return true;
      const ProductPlan& plan = schedule_.products[&op];
      return plan.product.engine != Engine::wgmma || !plan.operands[use.position].load;
    });
  }

  /// Threads on one side, and TMA and wgmma on the other, see shared memory through different
  /// proxies.
  void add_fences(Fill& fill) const {
    bool tma_follows_reads = false, tma_follows_writes = false;
    for (const Copy& copy : fill.copies) {
      const bool feeds_wgmma = llvm::any_of(readers_.lookup(copy.load), [](const Reader& reader) {
        return reader.engine == Engine::wgmma;
      });
      fill.fences_stores |= feeds_wgmma && copy.engine == CopyEngine::stores;
      fill.fences_acquire |= feeds_wgmma && copy.engine == CopyEngine::cp_async;
      const Interval bytes{copy.layout.start, copy.layout.start + copy.bytes() - 1};
      if (llvm::none_of(by_tma_.lookup(fill.ring), [&](std::pair<int, int> box) {
            return bytes.overlaps({box.first, box.second});
          }))
        continue;
      tma_follows_reads |= is_read_by_threads(copy.load->result());
      tma_follows_writes |= !copy.boxes;
    }
    fill.fences_release = tma_follows_reads || (tma_follows_writes && !fill.fences_acquire);
  }

  const Survey& survey_;
  Schedule& schedule_;
  DenseMap<const Op*, SmallVector<Reader, 1>>
      readers_; ///< the products that read each load from its stage
  DenseMap<int, std::set<std::pair<int, int>>>
      by_tma_; ///< the bytes of each ring's stages that TMA writes
};

} // namespace

void choose_rings(const Survey& survey, Schedule& schedule) {
  const RingChooser chooser(survey, schedule);
}

} // namespace tilejit::codegen
