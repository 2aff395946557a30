// The IR's names, for all of code generation.
#pragma once

#include "ir/builder.h"
#include "ir/memory_op.h"

namespace tilejit::codegen {

using ir::Block;
using ir::Builder;
using ir::Dims;
using ir::Function;
using ir::MemoryOp;
using ir::Op;
using ir::Opcode;
using ir::OpKind;
using ir::Rewriter;
using ir::Type;
using ir::Value;
using ir::Values;

/// An op on two 16-bit floats at once, which only the device can do.
inline bool is_on_pairs(const Op& op) {
  return op.opcode == Opcode::half_fma || op.opcode == Opcode::half_from_bits ||
         op.opcode == Opcode::half_from_fp8;
}

inline uint32_t bit(int position) { return uint32_t{1} << position; }
inline uint32_t low_bits(int count) { return bit(count) - 1; }

} // namespace tilejit::codegen
