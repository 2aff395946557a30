// The register layouts that the three ways of multiplying matrices need.
//
// Tensor cores give a warp pieces of 16 x 8. Lane l holds these elements of each, in 4 registers:
//
//                          columns 2 (l % 4), and the next
//     row l / 4            registers 0, 1
//     row l / 4 + 8        registers 2, 3
//
// So a 16 x 8 accumulator has registers = {1, 64} and lanes = {2, 4, 8, 16, 32}. A smaller product
// repeats its rows or columns to fill the piece: the missing bits map to 0, in registers too.
#pragma once

#include "analysis/products.h"
#include "layout/layout.h"

namespace tilejit::codegen {

enum class Engine : std::uint8_t { fma, mma_sync, wgmma };

struct MmaLayouts {
  Layout accumulator;
  /// The operands as fragments. Their highest register bits count the steps along K.
  Layout left, right;
  int step_bits = 0;
  /// For wgmma: the N of one instruction.
  int instruction_n = 0;
};

/// The steps along K that are live.
inline int live_steps(const ProductShape& shape, const MmaLayouts& layouts) {
  return static_cast<int>(cdiv(shape.live_k, shape.k() >> layouts.step_bits));
}

/// The wgmma instructions of one step. They leave out dead rows and columns.
struct WgmmaPiece {
  int first_register, n;
};
SmallVector<WgmmaPiece> wgmma_pieces(const ProductShape& shape, const MmaLayouts& layouts);

/// With `whole_rows`, no row of the result is spread over several warps. `block_threads` counts the
/// producer's too. The flags say whether K is each operand's contiguous axis.
MmaLayouts tensor_core_layouts(const ProductShape& shape, Engine engine, int thread_bits,
                               int block_threads, bool whole_rows, bool left_k_major = true,
                               bool right_k_major = true);

/// For scalar multiply-adds.
MmaLayouts fma_layouts(const ProductShape& shape, int thread_bits, bool left_k_major,
                       bool right_k_major);

} // namespace tilejit::codegen
