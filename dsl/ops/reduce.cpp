#include "tilejit/reduce.h"

#include "operands.h"
#include "tilejit/elementwise.h"

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

/// The index bits that `axes` names, and the shape that is left without them.
struct Folded {
  Folded(const ir::Type& type, const Axes& axes, bool keepdims, Location at) {
    const auto& list = detail::Access::list(axes);
    SmallVector<bool> chosen(type.rank(), !list);
    for (const int axis : list.value_or(std::vector<int>()))
      if (std::exchange(chosen[checked_axis(axis, type.rank(), at)], true))
        fail(at, "axis {} is named twice", axis);
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (chosen[axis]) bits |= type.axis_mask(axis);
      if (!chosen[axis] || keepdims) shape.push_back(chosen[axis] ? 1 : type.shape[axis]);
    }
  }

  uint32_t bits = 0;
  ir::Dims shape;
};

Values same_shaped(const Tiles& xs, std::optional<DType> dtype, Location at) {
  if (xs.empty()) fail(at, "there are no tiles to combine");
  Values values;
  for (const Tile& x : xs) values.push_back(value_of({dtype ? astype({x, at}, *dtype) : x, at}));
  ir::Builder b = builder(at);
  const ir::Dims shape = broadcast_together(b, values);
  for (Value*& value : values) value = b.broadcast(value, shape);
  return values;
}

void trace_combiner(Tracer& tracer, ir::Op& op, const TupleCombiner& combine) {
  ir::Block& region = tracer.open(op);
  Tiles sides[2];
  for (Tiles& side : sides)
    for (const Value* x : op.operands)
      side.push_back(tile(tracer.function.add_argument(region, {x->type.dtype})));
  const Tiles combined = combine(sides[0], sides[1]);
  if (combined.size() != op.operands.size())
    fail(op.at, "the combiner returns {} values for {} tiles", combined.size(), op.operands.size());
  for (auto [result, x] : llvm::zip(combined, op.operands)) {
    Value* yield =
        tracer.reconciled(tracer.builder(op.at), value_of({result, op.at}), x->type.dtype);
    if (yield->type != ir::Type{x->type.dtype})
      fail(op.at, "the combiner returns {} where it was given {}", yield->type.text(),
           x->type.dtype);
    region.yields.push_back(yield);
  }
  for (const ir::Op* inner : region.ops)
    if ((inner->kind() != ir::OpKind::elementwise && inner->opcode != Opcode::constant) ||
        !inner->result()->type.is_scalar())
      fail(inner->at, "a combiner may only use elementwise operations on scalars");
  tracer.close_combiner();
}

Tiles combine_along(Opcode opcode, const Values& values, const ir::Dims& shape,
                    ir::Attribute attribute, const TupleCombiner& combine, Location at) {
  Tracer& tracer = Tracer::current(at);
  ir::Op& op = *tracer.function.new_op(opcode, at);
  op.operands = values;
  op.attribute = std::move(attribute);
  trace_combiner(tracer, op, combine);
  Tiles results;
  for (const Value* x : values)
    results.push_back(tile(tracer.function.add_result(op, {x->type.dtype, shape})));
  return results;
}

TupleCombiner on_singles(const Combiner& combine) {
  return [&](const Tiles& a, const Tiles& b) { return Tiles{combine(a[0], b[0])}; };
}

Combiner applying(Opcode opcode, Location at, bool propagate_nan = false) {
  return [=](const Tile& a, const Tile& b) {
    return tile(builder(at).elementwise(opcode, {value_of({a, at}), value_of({b, at})},
                                        {.propagate_nan = propagate_nan}));
  };
}

/// Sums and products of bools and of narrow integers have 32 bits.
DType result_type(Opcode opcode, const Operand& x, std::optional<DType> given) {
  const bool counts = opcode == Opcode::add || opcode == Opcode::mul;
  if (counts && given == bool_)
    fail(location(x), "a sum or product cannot be bool; see max and min");
  if (given) return checked_dtype(*given, location(x));
  const DType dtype = common_type(&x, counts ? i32 : bool_);
  if (!counts || !ir::is_integer(dtype) || size_of(dtype) >= 4) return dtype;
  Tracer::current(location(x)).note_grown_type(location(x));
  return integer_type(4, ir::is_signed(dtype));
}

// Narrow floats are combined in f32, and rounded once at the end.
Tile reduce_by(Opcode opcode, const Operand& x, const Axes& axes, ReduceOptions options) {
  const DType dtype = result_type(opcode, x, options.dtype);
  const bool propagates = options.propagate_nan && (opcode == Opcode::min || opcode == Opcode::max);
  const Operand wide(astype(x, arithmetic_type(dtype)), location(x));
  const Tile result =
      reduce(wide, axes, applying(opcode, location(x), propagates), {options.keepdims});
  return astype({result, location(x)}, dtype);
}

Tile scan_by(Opcode opcode, const Operand& x, int axis, ScanOptions options) {
  const DType dtype = result_type(opcode, x, options.dtype);
  const Operand wide(astype(x, arithmetic_type(dtype)), location(x));
  return astype({scan(wide, axis, applying(opcode, location(x)), {options.reverse}), location(x)},
                dtype);
}

Tile position_of_extreme(Opcode opcode, const Operand& x, const Axes& axes, ReduceOptions options) {
  ir::Builder b = builder(x);
  if (options.dtype) fail(b.at, "argmax and argmin give i32, and take no dtype; see astype");
  Value* values = value_of(x);
  values = b.cast(values, arithmetic_type(values->type.dtype));
  const Folded kept(values->type, axes, true, b.at);
  const Tile all = tile(values),
             positions = tile(row_major_positions(b, values->type.shape, kept.bits));
  // Where all are NaN none is chosen, and clearing this bit gives the first.
  constexpr int none = 1 << 30;
  return at_line(b.at, [&] {
    const Tile best = reduce(all, axes, applying(opcode, b.at, options.propagate_nan), options),
               is_best = all == tile(b.reshape(value_of(best), kept.shape)),
               wins = options.propagate_nan ? is_best || all != all : is_best;
    return min(where(wins, positions, none), axes, {options.keepdims}) & (none - 1);
  });
}

} // namespace

Tiles reduce(const Tiles& xs, const Axes& axes, const TupleCombiner& combine, ReduceOptions options,
             Location at) {
  const Values values = same_shaped(xs, options.dtype, at);
  const Folded folded(values[0]->type, axes, options.keepdims, at);
  if (values[0]->type.is_scalar()) {
    Tiles unchanged;
    for (Value* value : values) unchanged.push_back(tile(value));
    return unchanged;
  }
  return combine_along(Opcode::reduce, values, folded.shape, ir::IndexBits{folded.bits}, combine,
                       at);
}

Tile reduce(const Operand& x, const Axes& axes, const Combiner& combine, ReduceOptions options) {
  return reduce(Tiles{tile(value_of(x))}, axes, on_singles(combine), options, location(x))[0];
}

Tiles scan(const Tiles& xs, int axis, const TupleCombiner& combine, ScanOptions options,
           Location at) {
  const Values values = same_shaped(xs, options.dtype, at);
  const ir::Type& type = values[0]->type;
  return combine_along(Opcode::scan, values, type.shape,
                       ir::ScanAxis{checked_axis(axis, type.rank(), at), options.reverse}, combine,
                       at);
}

Tile scan(const Operand& x, int axis, const Combiner& combine, ScanOptions options) {
  return scan(Tiles{tile(value_of(x))}, axis, on_singles(combine), options, location(x))[0];
}

Tile sum(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce_by(Opcode::add, x, axes, options);
}

Tile prod(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce_by(Opcode::mul, x, axes, options);
}

Tile max(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce_by(Opcode::max, x, axes, options);
}

Tile min(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce_by(Opcode::min, x, axes, options);
}

Tile argmax(const Operand& x, const Axes& axes, ReduceOptions options) {
  return position_of_extreme(Opcode::max, x, axes, options);
}

Tile argmin(const Operand& x, const Axes& axes, ReduceOptions options) {
  return position_of_extreme(Opcode::min, x, axes, options);
}

Tile cumsum(const Operand& x, int axis, ScanOptions options) {
  return scan_by(Opcode::add, x, axis, options);
}

Tile cumprod(const Operand& x, int axis, ScanOptions options) {
  return scan_by(Opcode::mul, x, axis, options);
}

Tile histogram(const Operand& x, int64_t bins) {
  constexpr int64_t most_bins = 8192;
  ir::Builder b = builder(x);
  if (ir::is_float(value_of(x)->type.dtype))
    fail(b.at, "histogram counts integers, not {}; see astype", value_of(x)->type.dtype);
  if (bins < 1 || bins > most_bins)
    fail(b.at, "histogram takes 1 to {} bins, not {}; for more, use atomic_add", most_bins, bins);
  Value* values = value_of(x);
  if (values->type.is_scalar()) values = b.broadcast(values, {1});
  values = b.cast(values, size_of(values->type.dtype) == 8 ? u64 : u32);
  // The dead are counted too, so they go where the values outside the bins go.
  Value* none = b.integer(i32, INT32_MIN);
  Value* positions = b.select(b.with_number(Opcode::lt, values, bins), b.cast(values, i32), none);
  for (int axis = 0; axis < values->type.rank(); ++axis)
    if (const int64_t extent = values->type.shape[axis]; extent < padded(extent)) {
      positions = b.with_extent(positions, axis, padded(extent));
      positions = b.select(b.among_first(positions->type.shape, axis, extent), positions, none);
    }
  return tile(b.value(Opcode::histogram, {i32, {bins}}, positions));
}

Tile mma(const Operand& a, const Operand& b) {
  const DType dtype = common_type({&a, &b}, i32);
  ir::Dims rows = value_of(a)->type.shape, columns = value_of(b)->type.shape, shape;
  if (rows.size() >= 2 && columns.size() >= 2) {
    rows.back() = columns.end()[-2] = 1;
    shape = broadcast_shapes(rows, columns, location(a));
  }
  ir::Builder build = builder(a);
  const DType wide = ir::is_float(dtype) || size_of(dtype) >= 4 ? arithmetic_type(dtype) : i32;
  return mma(a, b, {tile(build.broadcast(build.constant(wide, 0), shape)), build.at});
}

} // namespace tilejit
