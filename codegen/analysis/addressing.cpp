#include "analysis/addressing.h"

#include "analysis/products.h"
#include "target/target.h"

#include <set>

namespace tilejit::codegen {
namespace {

bool has_unit_stride(const MemoryOp& access, int axis) {
  return access.view().stride(axis)->constant() == 1;
}

} // namespace

MemoryAnalysis::MemoryAnalysis(const Function& function, const Facts& facts)
    : facts(facts), integers(function), multiplies_(ir::contains_op(*function.body, Opcode::mma)) {
  std::set<std::pair<int, Values>> places;
  ir::walk(*function.body, [&](const Op& op) {
    if (!MemoryOp::matches(op)) return;
    accesses.push_back(&op);
    if (const MemoryOp access(op); access.writes()) {
      const int argument = access.view().argument();
      written_ |= uint64_t{1} << argument | facts.arguments[argument].bits;
      if (!places.emplace(argument, Values(access.indices().begin(), access.indices().end()))
               .second)
        second_writes_.insert(&op);
    }
  });
}

bool MemoryAnalysis::writes_again(const MemoryOp& access) const {
  const Op* loop = access.op.enclosing_loop();
  return second_writes_.contains(&access.op) ||
         (access.writes() && loop && llvm::none_of(access.indices(), [&](const Value* index) {
            return loop->body().contains(index->block());
          }));
}

Distance MemoryAnalysis::distance(const MemoryOp& access, int axis, int64_t elements) const {
  return {facts.arguments[access.view().argument()].stride_order[axis], elements};
}

int64_t MemoryAnalysis::origin_divisor(const MemoryOp& access, int axis) const {
  return power_of_two_in(integers.divisor(access.indices()[axis]) * access.window().steps[axis],
                         IntegerFacts::max_divisor);
}

bool MemoryAnalysis::may_straddle_start(const MemoryOp& access, int axis) const {
  if (const auto bounds = bounds_of(access.indices()[axis]); bounds && bounds->least >= 0)
    return false;
  return integers.divisor(access.indices()[axis]) * access.window().steps[axis] < access.span(axis);
}

Addressing MemoryAnalysis::addressing(const MemoryOp& access) const {
  const ArrayRef<ir::Window::Move> moves = access.window().moves;
  // A bit that only an index tile tells apart counts as far along the slowest axis that it moves.
  SmallVector<Distance> distances;
  uint32_t indexed = 0;
  for (int i = 0; i < count_of(moves); ++i) {
    Distance farthest = {-1, 0};
    if (moves[i].distance) farthest = distance(access, moves[i].axis, moves[i].distance);
    for (int axis = 0; axis < access.view().rank(); ++axis)
      if (integers.varying(access.indices()[axis]) & bit(i)) {
        farthest = std::max(farthest, distance(access, axis, INT64_MAX));
        indexed |= bit(i);
      }
    distances.push_back(farthest.first < 0 ? Distance{limits::rank, 0} : farthest);
  }

  Addressing found;
  for (int i = 0; i < count_of(moves); ++i) found.order.push_back(bit(i));
  llvm::stable_sort(found.order, [&](uint32_t a, uint32_t b) {
    return distances[log2_of(a)] < distances[log2_of(b)];
  });
  for (const uint32_t index_bit : found.order) {
    const ir::Window::Move& move = moves[log2_of(index_bit)];
    if (indexed & index_bit || move.distance != int64_t{1} << found.contiguous_bits ||
        !has_unit_stride(access, move.axis) || (found.axis >= 0 && move.axis != found.axis))
      break;
    found.axis = move.axis;
    ++found.contiguous_bits;
  }
  limit_vector(access, found);
  found.dense_axis = dense_axis(access, found);
  return found;
}

int MemoryAnalysis::dense_axis(const MemoryOp& access, const Addressing& found) const {
  constexpr int fewest_row_bits = 4, most_bytes = 48 * 1024;
  const ArrayRef<uint32_t> rows = ArrayRef<uint32_t>(found.order).drop_front(found.contiguous_bits);
  if (!(facts.arguments[access.view().argument()].flags & ArgumentFacts::has_short_rows) ||
      found.vector_bits || found.axis < 0 || count_of(rows) < fewest_row_bits ||
      !access.has_scalar_indices() || access.indices()[found.axis]->constant() != 0 ||
      access.op.opcode == Opcode::atomic || access.op.enclosing_loop() ||
      access.tile().bytes() * count_of(accesses) > most_bytes || multiplies_)
    return -1;
  const int axis = access.window().moves[log2_of(rows[0])].axis;
  for (int i = 0; i < count_of(rows); ++i)
    if (access.window().offset(axis, rows[i]) != int64_t{1} << i) return -1;
  // Along each axis, the live elements must be the first.
  const int64_t live = live_span(access, axis) * live_span(access, found.axis);
  const bool is_whole = axis != found.axis && live == access.tile().live_size();
  return is_whole && (!access.mask() || mask_bound(access, axis)) ? axis : -1;
}

Value* mask_bound(const MemoryOp& access, int axis) {
  const Rearranged mask = look_through_rearranges(access.mask());
  const Op* test = mask.source->defined_by(Opcode::lt);
  if (!test || !test->operands[1]->type.is_scalar() || mask.source->type.is_scalar() ||
      access.mask()->type.size() != access.tile().size())
    return nullptr;
  const Rearranged places = look_through_rearranges(test->operands[0]);
  const Op* iota = places.source->defined_by(Opcode::iota);
  if (!iota || iota->result()->type.dtype != i32) return nullptr;
  const Dims weights =
      mask.to_source.then(places.to_source).weighted(iota->get<ir::Weights>().of_bit);
  for (int i = 0; i < access.tile().bits(); ++i)
    if (weights[i] != access.window().offset(axis, bit(i))) return nullptr;
  return test->operands[1];
}

int64_t live_span(const MemoryOp& access, int axis) {
  const Type tile = access.tile();
  uint32_t last = 0;
  for (int i = 0; i < tile.rank(); ++i) last |= (tile.shape[i] - 1) << tile.first_bit(i);
  return access.window().offset(axis, last) + 1;
}

Addressing MemoryAnalysis::widened(const MemoryOp& access) const {
  Addressing found = addressing(access);
  const int element_bytes = size_of(access.tile().dtype);
  const bool has_positive_strides =
      facts.arguments[access.view().argument()].flags & ArgumentFacts::fits_tensor_map;
  if (element_bytes << found.vector_bits >= 4 ||
      element_bytes << found.contiguous_bits < max_vector_bytes ||
      integers.divisor(access.view().pointer()) < max_vector_bytes || !has_positive_strides ||
      !is_read_only(access))
    return found;
  found.is_shifted = true;
  found.vector_bits = log2_of(max_vector_bytes / element_bytes);
  found.limit += ", so each vector is cut from two";
  return found;
}

void MemoryAnalysis::limit_vector(const MemoryOp& access, Addressing& found) const {
  const ir::TensorView view = access.view();
  const int element_bytes = size_of(view.dtype());
  int64_t length = max_vector_bytes / element_bytes;
  const auto limit = [&](int64_t allowed, std::string why) {
    if (allowed >= length) return;
    length = allowed;
    found.limit = std::move(why);
  };

  if (llvm::none_of(llvm::seq(0, view.rank()), [&](int a) { return has_unit_stride(access, a); }))
    limit(1, "no axis is known to have stride 1");
  limit(int64_t{1} << found.contiguous_bits, fmt::format("the tile's contiguous runs are {} bytes",
                                                         element_bytes << found.contiguous_bits));
  const int64_t alignment = integers.divisor(view.pointer());
  limit(alignment / element_bytes, fmt::format("the address is only {}-byte aligned", alignment));
  for (int axis = 0; axis < view.rank(); ++axis) {
    int64_t coordinates = origin_divisor(access, axis);
    for (const uint32_t index_bit : llvm::drop_begin(found.order, found.contiguous_bits))
      coordinates = power_of_two_in(access.window().offset(axis, index_bit), coordinates);
    const int64_t elements = coordinates * integers.divisor(view.stride(axis));
    limit(elements,
          fmt::format("the {} axis {} is only known to be a multiple of {}",
                      axis == found.axis ? "tile's start on" : "stride of", axis,
                      axis == found.axis ? elements : integers.divisor(view.stride(axis))));
  }
  found.vector_bits = log2_of(length);

  if (found.axis < 0) return;
  found.uniform_length = std::min(length, integers.divisor(view.extent(found.axis)));
  const uint32_t edges =
      ~access.tile().whole_bits() | (access.mask() ? integers.varying(access.mask()) : 0);
  for (int i = 0; i < found.vector_bits; ++i)
    if (edges & found.order[i])
      found.uniform_length = std::min(found.uniform_length, int64_t{1} << i);
}

bool MemoryAnalysis::is_read_only(const MemoryOp& access) const {
  return !(written_ >> access.view().argument() & 1);
}

bool MemoryAnalysis::conflicts(const MemoryOp& a, const MemoryOp& b) const {
  return (a.writes() || b.writes()) && facts.may_overlap(a.view().argument(), b.view().argument());
}

/// Then an element's coordinates alone give its place in whichever tile holds it.
bool MemoryAnalysis::is_on_tile_grid(const MemoryOp& access) const {
  return llvm::none_of(llvm::seq(0, access.view().rank()), [&](int axis) {
    return access.window().steps[axis] < access.span(axis) &&
           origin_divisor(access, axis) < access.span(axis);
  });
}

bool MemoryAnalysis::agree_on_places(const MemoryOp& a, const MemoryOp& b) const {
  const ArgumentFacts &first = facts.arguments[a.view().argument()],
                      &second = facts.arguments[b.view().argument()];
  const bool same_view = a.view().value() == b.view().value() ||
                         (first.same_as == second.same_as && a.view().is_whole_argument() &&
                          b.view().is_whole_argument());
  if (!same_view || first.flags & ArgumentFacts::overlaps_itself || a.window() != b.window() ||
      !a.has_scalar_indices() || !b.has_scalar_indices())
    return false;
  const ArrayRef<ir::Window::Move> moves = a.window().moves;
  if (!llvm::all_of(moves, [&](const ir::Window::Move& move) {
        return is_power_of_two(move.distance) && llvm::count(moves, move) == 1;
      }))
    return false;
  const bool same_tile =
      a.indices() == b.indices() && llvm::all_of(a.indices(), [](const Value* i) {
        const Op* around = i->block()->parent;
        return !around || (!around->is_loop() && !around->enclosing_loop());
      });
  return same_tile || (is_on_tile_grid(a) && is_on_tile_grid(b));
}

std::optional<SmallVector<SliceStart>> slice_starts(const ir::TensorView& view) {
  const auto input_of = [](const Value* value) {
    while (value->defined_by(Opcode::cast) || value->defined_by(Opcode::assume_div_by))
      value = value->def->operands[0];
    return value;
  };
  SmallVector<SliceStart> starts;
  for (const Value* pointer = view.pointer(); pointer->defined_by(Opcode::offset_pointer);
       pointer = pointer->def->operands[0]) {
    Value* offset = pointer->def->operands[1];
    const Op* product = offset->defined_by(Opcode::mul);
    // A product with a stride of 1 has been folded.
    SmallVector<int, 2> axes;
    for (int axis = 0; axis < view.rank(); ++axis)
      if (product ? input_of(view.stride(axis)) == input_of(product->operands[1])
                  : view.stride(axis)->constant() == 1)
        axes.push_back(axis);
    if (axes.size() != 1) return std::nullopt;
    starts.push_back({axes[0], product ? product->operands[0] : offset});
  }
  return starts;
}

bool blocks_may_wait(const Function& function) {
  return ir::contains_op(*function.body, [](const Op& op) {
    return op.opcode == Opcode::do_while && ir::contains_op(op.body(), Opcode::atomic);
  });
}

} // namespace tilejit::codegen
