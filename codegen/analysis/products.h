// The index bits of a matrix product, and where its operands come from.
#pragma once

#include "analysis/linear_map.h"

namespace tilejit::codegen {

/// The index bits of a matrix tile, lowest first.
struct MatrixBits {
  explicit MatrixBits(const Type& type, bool transposed = false);
  SmallVector<uint32_t> batch, rows, columns;
};

/// A product as the hardware computes it: result = left · right. That is A · B, or with the
/// operands exchanged, Bᵀ · Aᵀ. No element moves for that; rows and columns only swap names.
struct ProductShape {
  /// `op` is an mma or a wgmma.
  explicit ProductShape(const Op& op, bool exchanged = false);

  int64_t m() const { return int64_t{1} << result.rows.size(); }
  int64_t n() const { return int64_t{1} << result.columns.size(); }
  int64_t k() const { return int64_t{1} << left.columns.size(); }
  int64_t batches() const { return int64_t{1} << result.batch.size(); }
  /// From an index of the result to the operand's with the same batch, and row or column.
  LinearMap onto_left() const;
  LinearMap onto_right() const;

  /// The row and the column of an index of the result.
  int64_t row(uint32_t index) const { return type.coordinate(index, row_axis); }
  int64_t column(uint32_t index) const { return type.coordinate(index, column_axis); }

  Type type; ///< of the result
  int row_axis, column_axis;
  int64_t live_m, live_n, live_k;
  MatrixBits result, left, right;
  DType dtype; ///< of the left operand; the right one's elements are as wide
  int element_bytes;
};

/// A tile whose elements are those of `source`, in other places.
struct Rearranged {
  const Value* source;
  LinearMap to_source;

  /// Whether the tile just repeats `source` along these index bits.
  bool spreads_along(uint32_t bits) const;
};
Rearranged look_through_rearranges(const Value* tile);

/// The operands A and B of every mma.
Values product_operands(const Block& block);

} // namespace tilejit::codegen
