// The loads of one fill become one acquire, whose region says how the producer fills the stage:
//
//     %a = tile_load %p[%i, %k]            %s = ring_acquire %ring { copy_async %p[%i, %k] }
//     %b = cast %a                   =>    %b = cast (read_shared (stage_tile %s))
//     %d = mma %b, %a, %c                  %d = mma %b, (stage_tile %s), %c
//                                          ring_release %ring, %s
//
// Every reader has a `stage_tile` of its own, so that it can move to another trip.
#include "passes/insertions.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

Value* tile_in(Builder& b, Value* stage, const Type& type, const SharedLayout& layout) {
  Value* tile = b.value(Opcode::stage_tile, type.with(Type::Kind::shared), stage);
  tile->annotations.set(layout);
  return tile;
}

/// Where the tensor starts and ends along an axis, as the tile sees it: from 0 to its own span, so
/// that its comparisons have 32 bits.
std::pair<Value*, Value*> edges_of(Builder& b, const MemoryOp& load, int axis) {
  const int64_t step = load.window().steps[axis], farthest = (int64_t{1} << 61) / step;
  Value* index = b.with_number(Opcode::min, b.cast(load.indices()[axis], i64), farthest);
  Value* origin = b.with_number(Opcode::mul, b.with_number(Opcode::max, index, -farthest), step);
  const auto edge = [&](Value* coordinate) {
    Value* local = b.with_number(Opcode::min, b.binary(Opcode::sub, coordinate, origin),
                                 load.window().span(axis));
    return b.cast(b.with_number(Opcode::max, local, 0), i32);
  };
  return {edge(b.integer(i64, 0)), edge(b.cast(load.view().extent(axis), i64))};
}

/// `read`, with the load's padding where a copy has left zeros or ignored the mask.
Value* with_padding(Builder& b, const MemoryOp& load, Value* read) {
  const Type positions{i32, load.tile().shape};
  Value* inside = load.mask() ? load.mask() : b.constant(bool_, 1);
  for (int axis = 0; axis < load.view().rank() && load.padding(); ++axis) {
    const auto [start, end] = edges_of(b, load, axis);
    ir::Weights weights;
    for (int i = 0; i < positions.bits(); ++i)
      weights.of_bit.push_back(load.window().offset(axis, bit(i)));
    Value* offset =
        positions.is_scalar() ? b.integer(i32, 0) : b.value(Opcode::iota, positions, {}, weights);
    inside = b.binary(Opcode::bit_and, inside, b.binary(Opcode::le, start, offset));
    inside = b.binary(Opcode::bit_and, inside, b.binary(Opcode::lt, offset, end));
  }
  return b.select(inside, read, b.constant(read->type.dtype, load.padding()));
}

/// The same, but a loop spends nothing on it while its tiles lie inside the tensor.
Value* with_padding_at_edges(Builder& b, const MemoryOp& load, Value* read) {
  constexpr int64_t worth_a_branch = 64;
  if (load.mask() || !load.has_scalar_indices() || !load.op.enclosing_loop() ||
      load.tile().size() < worth_a_branch)
    return with_padding(b, load, read);
  Value* is_cut = b.constant(bool_, 0);
  for (int axis = 0; axis < load.view().rank(); ++axis) {
    const auto [start, end] = edges_of(b, load, axis);
    is_cut = b.binary(Opcode::bit_or, is_cut, b.with_number(Opcode::lt, end, load.span(axis)));
    is_cut = b.binary(Opcode::bit_or, is_cut, is_positive(b, start));
  }
  return b
      .if_then(is_cut, read, [&](Builder& then) { return Values{with_padding(then, load, read)}; })
      .result();
}

/// The flat tile in which `low` and `high` take turns, every `run` elements.
Value* interleave(Builder& b, Value* low, Value* high, int64_t run) {
  const int64_t size = low->type.size();
  const Dims both = {size / run, 2, run};
  const auto twice = [&](Value* half) {
    return b.broadcast(b.reshape(half, {size / run, 1, run}), both);
  };
  Value* is_low = b.with_number(Opcode::eq, b.iota({i32, both}, 1), 0);
  return b.reshape(b.select(is_low, twice(low), twice(high)), {2 * size});
}

class Stager {
public:
  Stager(Function& function, const Schedule& schedule) : insertions_(function) {
    Builder top = insertions_.before(*function.body->ops.front());
    for (const Ring& ring : schedule.rings) {
      rings_.push_back(top.value(Opcode::make_ring, {.kind = Type::Kind::ring}, {}));
      rings_.back()->def->annotations.set(ring);
    }
    for (const Fill& fill : schedule.fills)
      fill.copies[0].piece_bits ? stage_in_pieces(fill) : stage(fill);
    ir::walk(*function.body, [&](Op& op) {
      if (const auto reason = schedule.unstaged.find(&op); reason != schedule.unstaged.end())
        op.annotations.set(Remark{"has no ring: " + reason->second});
      if (op.opcode == Opcode::mma) read_from_stages(op, schedule.products.find(&op)->second);
    });
    insertions_.apply();
    for (const auto& [loaded, read] : reads_) loaded->replacement = read;
    ir::follow_replacements(function);
  }

private:
  Value* acquire(Builder& b, const Fill& fill, uint32_t piece = 0) {
    ir::ValueMap hoisted;
    SmallVector<Op*> copies;
    for (const Copy& copy : fill.copies) {
      const bool drops_mask = copy.leaves_padding && MemoryOp(*copy.load).mask();
      const ArrayRef<Value*> inputs = ArrayRef<Value*>(copy.load->operands).drop_back(drops_mask);
      for (const Op* op :
           ops_to_hoist(inputs, *fill.copies[0].load).value_or(SmallVector<const Op*>()))
        if (!hoisted.count(op->result())) b.clone(*op, hoisted);
    }
    // What goes through registers is on its way while the producer waits for an empty stage.
    for (const Copy& copy : fill.copies) {
      Op& op = b.clone(*copy.load, hoisted);
      if (copy.leaves_padding && MemoryOp(op).mask()) op.operands.pop_back();
      if (copy.engine != CopyEngine::stores) b.block.ops.pop_back();
      copies.push_back(&op);
    }
    Op& acquire =
        b.create(Opcode::ring_acquire, Type{.kind = Type::Kind::stage}, rings_[fill.ring]);
    if (fill.fences_acquire) acquire.annotations.set(ProxyFence{});
    Builder producer = b.in(*b.function.new_block(&acquire));
    if (fill.fences_stores) producer.block.annotations.set(ProxyFence{});
    for (const CopyEngine engine : {CopyEngine::tma, CopyEngine::cp_async, CopyEngine::stores})
      for (auto [copy, load] : llvm::zip(fill.copies, copies))
        if (copy.engine == engine) add_copy(producer, copy, *load, piece);
    return acquire.result();
  }

  static void add_copy(Builder& b, const Copy& copy, const Op& load, uint32_t piece) {
    b.at = load.at;
    Op& op = copy.engine == CopyEngine::stores ? b.create(Opcode::write_stage, {}, load.result())
                                               : b.create(Opcode::copy_async, {}, load.operands);
    op.caller = load.caller;
    op.annotations.set(copy.layout);
    if (!copy.limit.empty()) op.annotations.set(Remark{copy.limit});
    if (!copy.boxes) return;
    Boxes boxes = *copy.boxes;
    boxes.between &= ~copy.piece_bits;
    boxes.first = piece;
    op.annotations.set(boxes);
    b.block.ops.pop_back();
    add_slice_starts(b, op);
    b.append(op);
  }

  void release(Builder& b, const Fill& fill, Value* stage) const {
    Op& op = b.create(Opcode::ring_release, {}, {rings_[fill.ring], stage});
    if (fill.fences_release) op.annotations.set(ProxyFence{});
  }

  void replace(Builder& b, const Copy& copy, Value* read) {
    if (copy.leaves_padding) read = with_padding_at_edges(b, MemoryOp(*copy.load), read);
    reads_.emplace_back(copy.load->result(), read);
  }

  void stage(const Fill& fill) {
    Builder first = insertions_.before(*fill.copies[0].load);
    Value* stage = acquire(first, fill);
    for (const Copy& copy : fill.copies) {
      stages_[copy.load] = stage;
      Builder b = insertions_.before(*copy.load);
      const Type& type = copy.load->result()->type;
      replace(b, copy, b.value(Opcode::read_shared, type, tile_in(b, stage, type, copy.layout)));
    }
    Builder last = insertions_.after(*fill.last_reader);
    release(last, fill, stage);
  }

  /// The elements whose other piece bits are as in `piece`.
  Value* read_pieces(Builder& b, const Fill& fill, uint32_t open_bits, uint32_t piece) {
    const Copy& copy = fill.copies[0];
    if (const uint32_t highest = std::bit_floor(open_bits)) {
      Value* low = read_pieces(b, fill, open_bits ^ highest, piece);
      Value* high = read_pieces(b, fill, open_bits ^ highest, piece | highest);
      return interleave(b, low, high, highest);
    }
    LinearMap to_tile = LinearMap::identity(copy.layout.plain.bits());
    llvm::erase_if(to_tile.images, [&](uint32_t index_bit) { return copy.piece_bits & index_bit; });
    const Type type{copy.load->result()->type.dtype, {int64_t{1} << to_tile.bits()}};
    Value* stage = acquire(b, fill, piece);
    Value* read =
        b.value(Opcode::read_shared, type, tile_in(b, stage, type, copy.layout.viewed(to_tile)));
    release(b, fill, stage);
    return read;
  }

  void stage_in_pieces(const Fill& fill) {
    const Copy& copy = fill.copies[0];
    Builder b = insertions_.before(*copy.load);
    replace(b, copy,
            b.reshape(read_pieces(b, fill, copy.piece_bits, 0), copy.load->result()->type.shape));
  }

  void read_from_stages(Op& mma, const ProductPlan& plan) {
    Builder b = insertions_.before(mma);
    for (auto [value, operand] : llvm::zip(mma.operands, plan.operands))
      if (operand.load)
        value = tile_in(b, stages_.lookup(operand.load), value->type, operand.layout);
  }

  Insertions insertions_;
  Values rings_;
  DenseMap<const Op*, Value*> stages_;
  std::vector<std::pair<Value*, Value*>> reads_;
};

} // namespace

void stage_loads(Function& function, const Schedule& schedule) {
  if (schedule.fills.empty() && schedule.unstaged.empty()) return;
  const Stager stager(function, schedule);
  drop_dead(function);
}

void add_slice_starts(Builder& b, Op& access) {
  const TensorMapPlan& map = access.annotations.get<Boxes>().map;
  if (!map.sliced) return;
  const MemoryOp memory(access);
  const SmallVector<SliceStart> starts =
      slice_starts(memory.view()).value_or(SmallVector<SliceStart>());
  Values sums;
  for (int i = 0; i < count_of(map.axes); ++i) {
    if (!(map.sliced >> i & 1)) continue;
    Value*& sum = sums.emplace_back(b.integer(i64, 0));
    for (const SliceStart& start : starts)
      if (start.axis == map.axes[i]) sum = b.binary(Opcode::add, sum, start.elements);
  }
  access.operands[0] = b.partition(memory.view().value(), memory.tile().shape, memory.window());
  access.operands[0]->def->operands.append(sums);
}

} // namespace tilejit::codegen
