// Every engine reads its operands from shared memory. One that comes straight from a load goes
// there by a ring, without passing through registers; any other is written there by the threads
// that computed it. The exception is an A that came out of an earlier mma, which tensor cores can
// take from registers.
#include "analysis/uses.h"
#include "passes/insertions.h"
#include "passes/passes.h"
#include "plan/planning.h"

#include <llvm/ADT/MapVector.h>

namespace tilejit::codegen {
namespace {

/// A load, seen with the index bits of the operand that it becomes.
struct Source {
  const Op* load;
  ir::Window window;
  bool rows_are_contiguous;
};

Engine choose_engine(const MmaShape& shape, const Plan& plan) {
  const Dims& extents = shape.accumulator.shape;
  const int64_t m = extents.end()[-2], n = extents.back(), size = shape.accumulator.size();
  const int element_bytes = size_of(shape.a.dtype), warps = plan.options.warps;
  if (!plan.target.has_tensor_cores(shape.a.dtype) || m < 16 || n < 8 ||
      shape.a.shape.back() * element_bytes < 32 || size > max_accumulator ||
      (warps && size / (warps * int64_t{warp_size}) > 256))
    return Engine::fma;
  // wgmma transposes only 16-bit operands, and only rows of at least 32 bytes.
  const bool majors_suit = (shape.a_k_major && shape.b_k_major) || (element_bytes == 2 && n >= 16);
  return plan.target.has_wgmma() && m >= 64 && size == m * n && majors_suit &&
                 (!warps || warps >= 4)
             ? Engine::wgmma
             : Engine::mma_sync;
}

class Stager {
public:
  Stager(Function& function, Plan& plan)
      : plan_(plan), memory_(function, plan.facts), insertions_(function) {
    const Uses uses(function);
    beyond_producer_ = beyond_producer(function, uses, memory_);
    from_mma_ = uses.dependents(
        results_where(*function.body, [](const Op& op) { return op.opcode == Opcode::mma; }));
    ir::walk(*function.body, [&](Op& op) {
      if (op.opcode == Opcode::mma) stage(op);
    });
    for (const auto& [ring, last_reader] : last_readers_)
      insertions_.after(*last_reader).create(Opcode::ring_release, {}, {}, ir::Count{int(ring)});
    insertions_.apply();
  }

private:
  std::optional<Source> source_of(const Value* operand) const {
    const MatrixBits bits(operand->type);
    LinearMap to_load = LinearMap::identity(operand->type.bits());
    while (operand->defined_by(Opcode::reshape) || operand->defined_by(Opcode::permute)) {
      to_load = to_load.then(LinearMap::moving(ir::source_bits(*operand->def)));
      operand = operand->def->operands[0];
    }
    const Op* load = operand->defined_by(Opcode::tile_load);
    constexpr int most_warps = 16; // leaves room in the block for the producer
    if (!load || !plan_.target.has_cp_async() || plan_.options.warps > most_warps)
      return std::nullopt;
    const MemoryOp access(*load);
    if (!producer_can_fetch(access, memory_, beyond_producer_)) return std::nullopt;

    // cp.async moves at least 4 bytes, which must be neighbours in the operand too.
    const Addressing addressing = memory_.addressing(access);
    const ArrayRef<uint32_t> vector =
        ArrayRef<uint32_t>(addressing.order).take_front(addressing.vector_bits);
    const auto leads = [&](ArrayRef<uint32_t> axis) {
      return axis.size() >= vector.size() && !axis.empty() &&
             std::equal(vector.begin(), vector.end(), axis.begin(),
                        [&](uint32_t a, uint32_t b) { return a == to_load(b); });
    };
    if (size_of(operand->type.dtype) << vector.size() < 4 ||
        !(leads(bits.columns) || leads(bits.rows)))
      return std::nullopt;
    Source source{load, {{}, access.window().steps}, leads(bits.columns)};
    for (const uint32_t image : to_load.images)
      source.window.moves.push_back(access.window().moves[log2_of(image)]);
    return source;
  }

  static SwizzledTile arrange(const Type& type, bool rows_are_contiguous) {
    const MatrixBits bits(type);
    return {rows_are_contiguous ? bits.columns : bits.rows,
            rows_are_contiguous ? bits.rows : bits.columns, type.bits(), size_of(type.dtype)};
  }

  Ring plan_ring(const MemoryOp& fill, bool rows_are_contiguous) {
    const Type type = fill.tile();
    const MatrixBits bits(type);
    const ArrayRef<uint32_t> inner = rows_are_contiguous ? bits.columns : bits.rows,
                             outer = rows_are_contiguous ? bits.rows : bits.columns;
    const Addressing addressing = memory_.addressing(fill);
    constexpr int producer_thread_bits = 7;
    Ring ring{arrange(type, rows_are_contiguous),
              plan_access(
                  fill, memory_,
                  blocked_layout(addressing.order, addressing.vector_bits, producer_thread_bits))};
    ring.stage_bytes = static_cast<int>(round_up(type.bytes(), 1024));
    ring.fill.path = Path::cp_async;
    if (!plan_.target.has_tma()) return ring;
    ring.fill.limit = why_not_tma(fill, memory_, inner, outer);
    if (ring.fill.limit.empty()) {
      ring.fill.path = Path::tma;
      ring.fill.boxes = plan_boxes(fill, inner, outer, plan_);
    }
    return ring;
  }

  Value* by_ring(const Value* operand, const Source& source) {
    Builder b = insertions_.before(*source.load);
    const MemoryOp load(*source.load);
    const int ring = count_of(plan_.rings);
    Values operands = {b.partition(load.view().value(), operand->type.shape, source.window)};
    operands.append(load.indices().begin(), load.indices().end());
    const Op& fill = b.create(Opcode::ring_fill, {}, operands, ir::Count{ring});
    plan_.rings.push_back(plan_ring(MemoryOp(fill), source.rows_are_contiguous));
    plan_.rings.back().in_loop = source.load->enclosing_loop();
    return b.value(Opcode::ring_acquire, in_shared(operand), {}, ir::Count{ring});
  }

  static Type in_shared(const Value* operand) {
    return {operand->type.dtype, operand->type.shape, Type::Kind::shared};
  }

  void move_to_shared(Op& mma, int position, const std::optional<Source>& source,
                      bool rows_are_contiguous) {
    Value* operand = mma.operands[position];
    Value*& shared = staged_[{operand, rows_are_contiguous}];
    if (!shared) {
      // Written where the operand is defined, so that a loop-invariant one is written once.
      shared = source ? by_ring(operand, *source)
                      : insertions_.before(mma.ancestor_in(*operand->block()))
                            .value(Opcode::to_shared, in_shared(operand), operand);
      plan_.shared_tiles[shared] = arrange(operand->type, rows_are_contiguous);
    }
    if (source)
      last_readers_[shared->def->get<ir::Count>().value] = &mma.ancestor_in(*source->load->parent);
    mma.operands[position] = shared;
  }

  void stage(Op& mma) {
    const std::optional<Source> a = source_of(mma.operands[0]), b = source_of(mma.operands[1]);
    MmaShape shape{Engine::fma, mma.operands[0]->type, mma.operands[1]->type, mma.result()->type};
    const bool b_transposes =
        size_of(shape.b.dtype) == 2 || !plan_.target.has_tensor_cores(shape.b.dtype);
    shape.a_k_major = !a || a->rows_are_contiguous;
    shape.b_k_major = b ? !b->rows_are_contiguous : !b_transposes;
    shape.engine = choose_engine(shape, plan_);
    plan_.mmas[&mma].shape = shape;
    static constexpr const char* engines[] = {"scalar multiply-adds", "mma.sync", "wgmma"};
    plan_.note("the mma at {} uses {}", location_text(mma.at),
               engines[static_cast<int>(shape.engine)]);

    if (a || shape.engine == Engine::fma || !from_mma_.contains(mma.operands[0]))
      move_to_shared(mma, 0, a, shape.a_k_major);
    move_to_shared(mma, 1, b, !shape.b_k_major);
  }

  Plan& plan_;
  const MemoryAnalysis memory_;
  Insertions insertions_;
  /// What the producer cannot compute for itself, and what depends on a product.
  DenseSet<const Value*> beyond_producer_, from_mma_;
  DenseMap<std::pair<const Value*, int>, Value*> staged_;
  llvm::MapVector<int64_t, const Op*> last_readers_;
};

} // namespace

void stage_operands(Function& function, Plan& plan) {
  // Every fp8 number is an f16 number, so older tensor cores serve too.
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (op.opcode != Opcode::mma) return;
    const DType dtype = op.operands[0]->type.dtype;
    if (size_of(dtype) == 1 && !plan.target.has_tensor_cores(dtype))
      for (const int i : {0, 1}) op.operands[i] = b.cast(op.operands[i], f16);
  });
  const Stager stager(function, plan);
  drop_dead(function);
}

} // namespace tilejit::codegen
