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

inline uint32_t bit(int position) { return uint32_t{1} << position; }
inline uint32_t low_bits(int count) { return bit(count) - 1; }

} // namespace tilejit::codegen
