// Appending ops to a block, and rebuilding a function op by op.
#pragma once

#include "ir/ir.h"

namespace tilejit::ir {

using ValueMap = DenseMap<const Value*, Value*>;

/// Appends to one block. A cast, reshape or broadcast that would change nothing is left out.
class Builder {
public:
  Builder(Function& function, Block& block, Location at)
      : function(function), block(block), at(at) {}

  /// A builder for another block, at the same line.
  Builder in(Block& other) const { return {function, other, at}; }
  Op& append(Op& op);
  Op& create(Opcode opcode, ArrayRef<Type> results, ArrayRef<Value*> operands,
             Attribute attribute = {});
  Value* value(Opcode opcode, const Type& type, ArrayRef<Value*> operands,
               Attribute attribute = {});
  /// Copies `op` with its regions. Operands are looked up in `map`, and results are added to it.
  Op& clone(const Op& op, ValueMap& map);

  Value* constant(DType dtype, Bits bits);
  Value* integer(DType dtype, int64_t n) { return constant(dtype, convert(n, i64, dtype)); }
  /// The position of each element along `axis`, times `scale`.
  Value* iota(const Type& type, int axis, int64_t scale = 1);
  /// The position of each element among the index bits in `mask`.
  Value* iota_over(const Type& type, uint32_t mask, int64_t scale = 1);

  Value* elementwise(Opcode opcode, ArrayRef<Value*> operands, MathMode mode = {});
  Value* binary(Opcode opcode, Value* a, Value* b) { return elementwise(opcode, {a, b}); }
  Value* with_number(Opcode opcode, Value* a, int64_t b) {
    return binary(opcode, a, integer(a->type.dtype, b));
  }
  Value* select(Value* condition, Value* a, Value* b);
  Value* cast(Value* x, DType dtype);

  Value* reshape(Value* x, ArrayRef<int64_t> shape);
  Value* permute(Value* x, ArrayRef<int> axes);
  /// With another extent along `axis`, which has as many bits.
  Value* with_extent(Value* x, int axis, int64_t extent);
  /// True for the first `count` elements along `axis`, and the same along as many bits as can be.
  Value* among_first(ArrayRef<int64_t> shape, int axis, int64_t count);
  /// Aligns the last axes, as NumPy does.
  Value* broadcast(Value* x, ArrayRef<int64_t> shape);
  /// Folds the index bits in `mask` with one of the ops from `add` on.
  Value* reduce(Opcode combiner, Value* x, uint32_t mask, ArrayRef<int64_t> shape,
                MathMode mode = {});
  Value* partition(Value* view, ArrayRef<int64_t> shape, Window window);

  /// `body` gets the counter and the carried values, and returns the next carried values.
  Op& for_loop(Value* count, ArrayRef<Value*> initial,
               function_ref<Values(Builder&, Value*, ArrayRef<Value*>)> body);
  /// The results are what `then` returns, or else `otherwise`.
  Op& if_then(Value* condition, ArrayRef<Value*> otherwise, function_ref<Values(Builder&)> then);

  Function& function;
  Block& block;
  Location at;
};

/// For an iota that counts the live elements along the axes that have these index bits.
Weights row_major_weights(const Type& type, uint32_t bits);

/// What `rewrite` hands its visitor. New ops go before the visited one, unless it has been kept.
class Rewriter : public Builder {
public:
  using Builder::Builder;

  void keep(Op& op);
  void erase() { placed_ = true; }
  void replace(Op& op, ArrayRef<Value*> values);

private:
  friend void rewrite(Function&, Block&, function_ref<void(Rewriter&, Op&)>);
  bool placed_ = false;
};

/// Visits every op in program order, after the ops of its regions. An op stays unless the visitor
/// erases or replaces it, and its operands have followed all replacements by then.
void rewrite(Function& function, Block& block, function_ref<void(Rewriter&, Op&)> visit);
inline void rewrite(Function& function, function_ref<void(Rewriter&, Op&)> visit) {
  rewrite(function, *function.body, visit);
}

/// Points each use at the end of its chain of replacements.
void follow_replacements(llvm::MutableArrayRef<Value*> uses);
void follow_replacements(Function& function);

inline Value* mapped(const ValueMap& map, Value* value) {
  Value* found = map.lookup(value);
  return found ? found : value;
}

std::unique_ptr<Function> clone(const Function& function);

} // namespace tilejit::ir
