// The language's type rules: from what the user wrote to checked IR values.
#pragma once

#include "access.h"
#include "ir/memory_op.h"
#include "tracer.h"

namespace tilejit::dsl {

using ir::Value;
using ir::Values;

inline Location location(const Operand& operand) { return detail::Access::location(operand); }
inline ir::Builder builder(Location at) { return Tracer::current(at).builder(at); }
inline ir::Builder builder(const Operand& operand) { return builder(location(operand)); }
inline Tile tile(Value* value) { return detail::Access::tile(value); }

/// For an operation that is written in the language itself: gives its ops the user's line.
Tile at_line(Location at, function_ref<Tile()> operation);

/// The type of a host number that meets no tile.
DType default_type(detail::Literal literal);
/// Throws if `dtype` cannot hold the number. Floats may round.
ir::Bits literal_bits(detail::Literal literal, DType dtype, Location at);
/// Gives a notice if `dtype` has only 0 for the number.
void check_not_lost(detail::Literal literal, DType dtype, Location at);
/// A constant. One of f32 keeps the number's other digits, in case it should meet f64.
Value* host_number(detail::Literal literal, DType dtype, Location at);

Value* value_of(const Operand& operand);
/// Converts to `dtype`, and throws if that would narrow. `what` names the destination.
Value* widened(const Operand& operand, DType dtype, const char* what);
/// An i32 or i64 tile.
Value* index_value(const Operand& operand);
/// An i32 or i64 scalar. A tile of one element will do.
Value* scalar_index(const Operand& operand);
Value* scalar_condition(const Operand& operand);
Value* mask_value(const Operand& operand);

/// The type that the operands share, at least `floor`.
DType common_type(ArrayRef<const Operand*> operands, DType floor = bool_);
/// Stretches the tiles to one shape, and returns it. Scalars stay scalars.
ir::Dims broadcast_together(ir::Builder& b, llvm::MutableArrayRef<Value*> values);
ir::Dims broadcast_shapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b, Location at);
ir::Dims checked_shape(ArrayRef<int64_t> shape, Location at);
/// `shape` with its last axis longer by `factor`. A scalar gets an axis.
Shape stretched(Shape shape, int64_t factor, Location at);
/// Each element's position among the live ones of the axes that have these index bits.
Value* row_major_positions(ir::Builder& b, const ir::Dims& shape, uint32_t bits = ~0U);
/// `x` with a new last axis, which counts within runs of the old one; and the way back to a shape.
Tile in_runs(const Tile& x, int64_t run, Location at);
Tile from_runs(const Tile& runs, const Shape& shape, Location at);
DType checked_dtype(DType dtype, Location at);

DType integer_type(int bytes, bool is_signed);
using ir::arithmetic_type;

} // namespace tilejit::dsl
