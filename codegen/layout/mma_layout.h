// The register layouts that the three ways of multiplying matrices need.
#pragma once

#include "layout/layout.h"

namespace tilejit::codegen {

enum class Engine : std::uint8_t { fma, mma_sync, wgmma };

/// The index bits of a matrix tile, lowest first.
struct MatrixBits {
  explicit MatrixBits(const Type& type);
  SmallVector<uint32_t> batch, rows, columns;
};

struct MmaShape {
  Engine engine = Engine::fma;
  Type a, b, accumulator;
  /// Whether K is the contiguous axis of each operand in shared memory.
  bool a_k_major = true, b_k_major = false;
};

struct MmaLayouts {
  Layout accumulator;
  /// The operands as fragments. Their highest register bits count the steps along K.
  Layout a, b;
  /// The register bits of `a` and `b` that count steps.
  int step_bits = 0;
  /// For wgmma: the N of one instruction.
  int instruction_n = 0;
};

/// With `whole_rows`, no row of the result is spread over several warps.
MmaLayouts mma_layouts(const MmaShape& shape, int thread_bits, bool whole_rows);

/// From an index of the accumulator to the index in A or B with the same batch, row or column.
LinearMap onto_a(const MmaShape& shape);
LinearMap onto_b(const MmaShape& shape);

} // namespace tilejit::codegen
