// Where a tile's elements lie in shared memory, and how registers reach them.
//
// A shared layout is a LinearMap from a tile's index to a byte offset.
#pragma once

#include "layout/layout.h"

namespace tilejit::codegen {

/// The arrangement that TMA writes and wgmma reads: rows of up to 128 bytes, whose 16-byte chunks
/// are XORed with the row number so that a column spreads over all banks.
struct SwizzledTile {
  /// `inner` and `outer` are the index bits along a row and across rows, lowest first. Rows longer
  /// than 128 bytes are cut into panels; any other bits count whole matrices.
  SwizzledTile(ArrayRef<uint32_t> inner, ArrayRef<uint32_t> outer, int bits, int element_bytes);
  SwizzledTile() = default;

  int row_bytes = 0;
  LinearMap plain;   ///< before the XOR, as TMA and wgmma descriptors address it
  LinearMap offsets; ///< after it
};

/// A layout through which a tile passes from `writer` to `reader` with wide accesses and few bank
/// conflicts. Offsets from `max_bytes` on belong to later rounds through the same buffer.
LinearMap exchange_layout(const Layout& writer, const Layout& reader, int element_bytes,
                          int max_bytes);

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
