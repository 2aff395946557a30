#include "tilejit/memory.h"

#include "operands.h"

#include <numeric>

namespace tilejit {
namespace {

using namespace dsl;
using detail::Access;
using ir::Opcode;

constexpr int64_t max_step = int64_t{1} << 30;

const std::vector<Operand>& one_for_each_axis(const Indices& indices, int rank, Location at) {
  const std::vector<Operand>& list = Access::list(indices);
  if (count_of(list) != rank)
    fail(at, "the tensor has rank {}, but {} indices are given", rank, list.size());
  return list;
}

/// `shape` with axes of size 1 added in front, or dropped, until it has `rank` axes.
ir::Dims with_rank(ArrayRef<int64_t> shape, int rank, Location at) {
  ir::Dims first = checked_shape(shape, at), last = first;
  if (count_of(shape) <= rank) {
    first.insert(first.begin(), rank - count_of(shape), 1);
    return first;
  }
  while (count_of(first) > rank && llvm::is_contained(first, 1)) {
    first.erase(llvm::find(first, 1));
    last.erase(std::find(last.rbegin(), last.rend(), 1).base() - 1);
  }
  if (count_of(first) > rank || first != last)
    fail(at, "the tensor has rank {}, but the tile has shape {}{}; see reshape", rank,
         shape_text(shape),
         first == last
             ? ""
             : fmt::format(", which could mean {} or {}", shape_text(first), shape_text(last)));
  return first;
}

/// The partition view and the indices of a tile, in the order that memory ops take them.
Values address_tile(ir::Builder& b, const View& view, const Indices& index, ArrayRef<int64_t> shape,
                    ArrayRef<int> order, ArrayRef<int64_t> step) {
  Value* tensor = Access::value(view, b.at);
  const int rank = tensor->type.rank();
  const std::vector<Operand>& list = one_for_each_axis(index, rank, b.at);
  const ir::Dims extents = with_rank(shape, rank, b.at);
  if (step.empty()) step = extents;
  if (count_of(step) != rank || llvm::any_of(step, [](int64_t n) { return n < 1 || n > max_step; }))
    fail(b.at, "step must be {} numbers from 1 to 2^30, not {}", rank, shape_text(step));
  SmallVector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (!order.empty()) axes = checked_permutation(order, rank, b.at);

  ir::Window window{{}, ir::Dims(rank)};
  Values operands(1 + rank);
  for (int axis = rank - 1; axis >= 0; --axis) {
    for (int64_t distance = 1; distance < extents[axis]; distance *= 2)
      window.moves.push_back({axes[axis], distance});
    window.steps[axes[axis]] = step[axis];
    operands[1 + axes[axis]] = scalar_index(list[axis]);
  }
  operands[0] = b.partition(tensor, shape.empty() ? ir::Dims() : extents, window);
  return operands;
}

/// The operands of a gather, scatter or atomic, broadcast against each other.
Values address_elements(ir::Builder& b, const View& view, const Indices& indices,
                        ArrayRef<const Operand*> values, const std::optional<Tile>& mask) {
  Value* tensor = Access::value(view, b.at);
  Values operands;
  for (const Operand& index : one_for_each_axis(indices, tensor->type.rank(), b.at))
    operands.push_back(index_value(index));
  for (const Operand* value : values)
    operands.push_back(widened(*value, tensor->type.dtype, "the tensor"));
  if (mask) operands.push_back(mask_value({*mask, b.at}));
  const ir::Type type{tensor->type.dtype, broadcast_together(b, operands)};
  ir::Window window{{}, ir::Dims(tensor->type.rank(), 1)};
  window.moves.resize(type.bits());
  operands.insert(operands.begin(), b.partition(tensor, type.shape, window));
  return operands;
}

ir::Op& hinted(ir::Op& access, Eviction eviction) {
  if (eviction != Eviction::normal) access.annotations.set(ir::CacheHint{eviction});
  return access;
}

template <class Options>
Value* load_from(ir::Builder& b, ArrayRef<Value*> operands, const Options& options) {
  const ir::Type type{operands[0]->type.dtype, operands[0]->type.shape};
  const ir::Literal padding{literal_bits(options.padding, type.dtype, b.at)};
  return hinted(b.create(Opcode::tile_load, type, operands, padding), options.eviction).result();
}

/// The operands of an op that writes a tile.
Values address_and_value(ir::Builder& b, const View& view, const Indices& index,
                         const Operand& tile, const StoreOptions& options) {
  Value* value = widened(tile, view.dtype(b.at), "the tensor");
  Values operands = address_tile(b, view, index, value->type.shape, options.order, options.step);
  operands.push_back(b.reshape(value, operands[0]->type.shape));
  return operands;
}

void check_atomic_type(const char* name, DType dtype, bool on_bits, Location at) {
  if (size_of(dtype) == 1 || dtype == tf32 || (on_bits && ir::is_float(dtype)))
    fail(at, "atomic_{} does not take {}: it needs {} of 16 to 64 bits", name, dtype,
         on_bits ? "integers" : "integers or floats");
}

/// A load or a store has only one half of `acq_rel`.
AtomicOptions one_sided(const char* name, AtomicOptions options, MemoryOrder half, DType dtype,
                        Location at) {
  check_atomic_type(name, dtype, false, at);
  if (options.order == MemoryOrder::acq_rel) options.order = half;
  if (options.order != half && options.order != MemoryOrder::relaxed)
    fail(at, "atomic_{} cannot {}", name, half == MemoryOrder::acquire ? "release" : "acquire");
  return options;
}

template <class Options> Options by_element(Options options, int rank, Location at) {
  if (!options.step.empty()) fail(at, "load_at and store_at count elements, and take no step");
  options.step.assign(rank, 1);
  return options;
}

Tile atomic(ir::Atomic::Kind kind, const View& view, const Indices& indices,
            ArrayRef<const Operand*> values, const AtomicOptions& options) {
  using enum ir::Atomic::Kind;
  ir::Builder b = builder(*values[0]);
  const ir::Atomic attribute{kind, options.order, options.scope};
  const DType dtype = view.dtype(b.at);
  const bool on_bits = kind == bit_and || kind == bit_or || kind == bit_xor;
  check_atomic_type(attribute.name(), dtype, on_bits, b.at);
  const Values operands = address_elements(b, view, indices, values, options.mask);
  return tile(b.value(Opcode::atomic, {dtype, operands[0]->type.shape}, operands, attribute));
}

} // namespace

Tile load(const View& view, const Indices& index, const Shape& shape, const LoadOptions& options,
          Location at) {
  ir::Builder b = builder(at);
  const Values operands = address_tile(b, view, index, shape, options.order, options.step);
  return tile(b.reshape(load_from(b, operands, options), shape));
}

void store(const View& view, const Indices& index, const Operand& tile,
           const StoreOptions& options) {
  ir::Builder b = builder(tile);
  hinted(b.create(Opcode::tile_store, {}, address_and_value(b, view, index, tile, options)),
         options.eviction);
}

Tile load_at(const View& view, const Indices& offset, const Shape& shape,
             const LoadOptions& options, Location at) {
  return load(view, offset, shape, by_element(options, view.rank(at), at), at);
}

void store_at(const View& view, const Indices& offset, const Operand& tile,
              const StoreOptions& options) {
  store(view, offset, tile, by_element(options, view.rank(location(tile)), location(tile)));
}

Tile in_bounds(const View& view, const Indices& index, const Shape& shape,
               const LoadOptions& options, Location at) {
  ir::Builder b = builder(at);
  const Values operands = address_tile(b, view, index, shape, options.order, options.step);
  const ir::TensorView tensor(operands[0]->def->operands[0]);
  const ir::Window& window = operands[0]->def->get<ir::Window>();
  const ir::Type type{i32, operands[0]->type.shape};

  Value* inside = b.broadcast(b.constant(bool_, 1), type.shape);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t step = window.steps[axis], span = window.span(axis);
    const int64_t farthest = (int64_t{1} << 61) / step;
    Value* position = b.cast(operands[1 + axis], i64);
    if (operands[1 + axis]->type.dtype == i64)
      position =
          b.with_number(Opcode::max, b.with_number(Opcode::min, position, farthest), -farthest);
    Value* origin = b.with_number(Opcode::mul, position, step);
    // The tensor's edges, seen from the tile, so that the comparisons on the tile are 32 bits wide.
    const auto edge = [&](Value* coordinate) {
      Value* local = b.binary(Opcode::sub, b.cast(coordinate, i64), origin);
      return b.cast(b.with_number(Opcode::max, b.with_number(Opcode::min, local, span), 0), i32);
    };
    uint32_t bits = 0;
    for (int bit = 0; bit < type.bits(); ++bit)
      bits |= uint32_t(window.moves[bit].axis == axis) << bit;
    Value* local = b.iota_over(type, bits);
    inside =
        b.binary(Opcode::bit_and, inside, b.binary(Opcode::le, edge(b.integer(i64, 0)), local));
    inside =
        b.binary(Opcode::bit_and, inside, b.binary(Opcode::lt, local, edge(tensor.extent(axis))));
  }
  return tile(b.reshape(inside, shape));
}

Tile num_tiles(const View& view, int axis, int64_t extent, Location at) {
  if (extent < 1) fail(at, "num_tiles needs a positive extent, not {}", extent);
  return cdiv({view.shape(axis, at), at}, {extent, at});
}

Tile gather(const View& view, const Indices& indices, const GatherOptions& options, Location at) {
  ir::Builder b = builder(at);
  return tile(load_from(b, address_elements(b, view, indices, {}, options.mask), options));
}

void scatter(const View& view, const Indices& indices, const Operand& values,
             const ScatterOptions& options) {
  ir::Builder b = builder(values);
  hinted(
      b.create(Opcode::tile_store, {}, address_elements(b, view, indices, &values, options.mask)),
      options.eviction);
}

#define TILEJIT_ATOMIC(name, kind)                                                                 \
  Tile name(const View& view, const Indices& indices, const Operand& values,                       \
            const AtomicOptions& options) {                                                        \
    return atomic(ir::Atomic::Kind::kind, view, indices, &values, options);                        \
  }
TILEJIT_ATOMIC(atomic_add, add)
TILEJIT_ATOMIC(atomic_min, min)
TILEJIT_ATOMIC(atomic_max, max)
TILEJIT_ATOMIC(atomic_and, bit_and)
TILEJIT_ATOMIC(atomic_or, bit_or)
TILEJIT_ATOMIC(atomic_xor, bit_xor)
TILEJIT_ATOMIC(atomic_xchg, xchg)

Tile atomic_cas(const View& view, const Indices& indices, const Operand& expected,
                const Operand& desired, const AtomicOptions& options) {
  return atomic(ir::Atomic::Kind::cas, view, indices, {&desired, &expected}, options);
}

Tile atomic_load(const View& view, const Indices& indices, const AtomicOptions& options,
                 Location at) {
  const Operand unused(0, at);
  return atomic(ir::Atomic::Kind::load, view, indices, &unused,
                one_sided("load", options, MemoryOrder::acquire, view.dtype(at), at));
}

void atomic_store(const View& view, const Indices& indices, const Operand& values,
                  const AtomicOptions& options) {
  const Location at = location(values);
  atomic(ir::Atomic::Kind::xchg, view, indices, &values,
         one_sided("store", options, MemoryOrder::release, view.dtype(at), at));
}

void atomic_store_add(const View& view, const Indices& index, const Operand& tile,
                      const StoreOptions& options) {
  ir::Builder b = builder(tile);
  check_atomic_type("store_add", view.dtype(b.at), false, b.at);
  if (options.eviction != Eviction::normal) fail(b.at, "atomic_store_add takes no eviction");
  const Values operands = address_and_value(b, view, index, tile, options);
  b.create(Opcode::atomic, operands[0]->type.with(ir::Type::Kind::tile), operands,
           ir::Atomic{ir::Atomic::Kind::add, MemoryOrder::relaxed, MemoryScope::device});
}

} // namespace tilejit
