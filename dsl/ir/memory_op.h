// Names for the operands of tensor views and of the ops that access them.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

/// A make_tensor_view.
class TensorView {
public:
  explicit TensorView(const Value* view) : op_(view->def) {}

  Value* value() const { return op_->result(); }
  DType dtype() const { return value()->type.dtype; }
  int rank() const { return value()->type.rank(); }
  Value* pointer() const { return op_->operands[0]; }
  Value* extent(int axis) const { return op_->operands[1 + axis]; }
  Value* stride(int axis) const { return op_->operands[1 + rank() + axis]; }
  /// The position of the kernel parameter whose memory it views.
  int argument() const { return op_->get<Parameter>().position; }
  /// False for a slice taken inside the kernel.
  bool is_whole_argument() const { return !pointer()->defined_by(Opcode::offset_pointer); }
  /// The input that is its extent along `axis`. Null for a slice, or for a workspace.
  const Input* extent_input(const Function& function, int axis) const {
    const Value* value = extent(axis);
    while (value->defined_by(Opcode::assume_div_by)) value = value->def->operands[0];
    return is_whole_argument() ? function.input_of(value) : nullptr;
  }

private:
  const Op* op_;
};

/// A tile_load, tile_store, atomic or copy_async. Indices, values and the mask are each a scalar or
/// a tile of the partition's shape.
class MemoryOp {
public:
  explicit MemoryOp(const Op& op) : op(op) {}
  static bool matches(const Op& op) {
    return !op.operands.empty() && op.operands[0]->type.kind == Type::Kind::partition_view;
  }

  Value* partition() const { return op.operands[0]; }
  const Window& window() const { return partition()->def->get<Window>(); }
  TensorView view() const { return TensorView(partition()->def->operands[0]); }
  Type tile() const { return {partition()->type.dtype, partition()->type.shape}; }
  /// The elements along a view axis, from the tile's first to its farthest live one.
  int64_t span(int axis) const;
  bool writes() const { return op.opcode == Opcode::tile_store || op.opcode == Opcode::atomic; }

  ArrayRef<Value*> indices() const { return ArrayRef<Value*>(op.operands).slice(1, view().rank()); }
  bool has_scalar_indices() const {
    return llvm::all_of(indices(), [](const Value* index) { return index->type.is_scalar(); });
  }
  Value* value() const { return op.operands[1 + view().rank()]; }
  Value* expected() const { return op.operands[2 + view().rank()]; }
  Bits padding() const { return op.get<Literal>().bits; }
  /// Null if there is none.
  Value* mask() const {
    const bool cas = op.opcode == Opcode::atomic && op.get<Atomic>().kind == Atomic::Kind::cas;
    return count_of(op.operands) > 1 + view().rank() + writes() + cas ? op.operands.back()
                                                                      : nullptr;
  }

  const Op& op;
};

} // namespace tilejit::ir
