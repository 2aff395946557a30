// Where a tile's elements lie in shared memory, and how registers reach them.
//
// A shared layout is a LinearMap from a tile's index to a byte offset.
#pragma once

#include "layout/layout.h"

namespace tilejit::codegen {

/// Swizzled, it is the arrangement that TMA writes and wgmma reads: rows of up to 128 bytes, whose
/// 16-byte chunks are XORed with the row number, so that a column spreads over all banks. With
/// rows of 128 bytes, these are the places of each row's first chunks:
///
///     row 0:   0   1   2   3 ...
///     row 1:   9   8  11  10 ...
///     row 2:  18  19  16  17 ...
struct SharedLayout {
  static constexpr char name[] = "shared";

  /// `inner` and `outer` are the index bits along a row and across rows, lowest first. Rows longer
  /// than 128 bytes are cut into panels; any other bits count whole matrices.
  static SharedLayout swizzled(ArrayRef<uint32_t> inner, ArrayRef<uint32_t> outer, int bits,
                               int element_bytes);
  /// Lays the index bits out one after another.
  static SharedLayout in_order(ArrayRef<uint32_t> order, int element_bytes);

  LinearMap plain; ///< before the XOR, as TMA and wgmma descriptors address it
  int swizzle = 0; ///< the bytes of a row, or 0 if there is no XOR
  int start = 0;   ///< within a stage

  LinearMap offsets() const;
  /// The index bits, nearest first.
  SmallVector<uint32_t> order() const;
  int alignment() const { return std::max(8 * swizzle, line_bytes); }
  /// The layout of the tile whose element i is element `to_this(i)` of this one.
  SharedLayout viewed(const LinearMap& to_this) const {
    return {to_this.then(plain), swizzle, start};
  }
  void fields(ir::Fields& field) {
    field("plain", plain.images);
    field("swizzle", swizzle);
    field("start", start);
  }
  bool operator==(const SharedLayout&) const = default;
};

/// How a wgmma descriptor sees an operand.
struct Descriptor {
  bool is_k_major;
  uint32_t panel_bytes; ///< between panels, if it is not

  /// Empty if none can. `other` are the index bits along M or N.
  static std::optional<Descriptor> of(const SharedLayout& layout, ArrayRef<uint32_t> k,
                                      ArrayRef<uint32_t> other, int element_bytes);
};

/// A layout through which a tile passes from `writer` to `reader` with wide accesses and few bank
/// conflicts. Offsets from `max_bytes` on belong to later rounds through the same buffer.
LinearMap exchange_layout(const Layout& writer, const Layout& reader, int element_bytes,
                          int max_bytes, bool has_stmatrix = false);

/// The instruction that moves registers to or from a shared layout.
struct SharedCopy {
  enum class Kind : std::uint8_t { vector, matrix, transposed_matrix };
  Kind kind = Kind::vector;
  int elements = 1;    ///< consecutive registers that one instruction moves
  LinearMap registers; ///< to the byte offset that a thread gives for that instruction
  LinearMap threads;

  /// Only the first `register_bits` may be moved together.
  static SharedCopy choose(const Layout& layout, const LinearMap& offsets, int element_bytes,
                           bool allow_matrix, int register_bits);
};

/// `layout` with its registers in the order that makes copies to or from `offsets` widest.
Layout ordered_for(const Layout& layout, const LinearMap& offsets, int element_bytes);

} // namespace tilejit::codegen
