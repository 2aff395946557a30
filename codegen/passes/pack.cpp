// Runs several logical blocks, or several trips of a loop, in lockstep. Every value that differs
// between them gains a first axis; what they have in common stays as it was.
//
// Legal when all of them take the same path and see the same views. Lockstep is then one of the
// orders in which unordered blocks may run anyway.
#include "analysis/lockstep.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

class Packer {
public:
  Packer(Function& function, Block& block, ArrayRef<PackedVariable> variables, size_t known_at) {
    Values scalars;
    for (const PackedVariable& packed : variables) {
      scalars.push_back(packed.variable);
      size_ *= packed.factor;
    }
    varying_ = varying_values(function, block, scalars);
    for (const Value* scalar : scalars) varying_.erase(scalar);
    for (const Value* value : varying_) {
      Dims& shape = const_cast<Value*>(value)->type.shape;
      shape.insert(shape.begin(), size_);
    }

    Block prologue;
    Builder b(function, prologue, function.at);
    number_runs(b, variables);
    ir::rewrite(function, block, [&](Rewriter& rewriter, Op& op) { visit(rewriter, op); });
    for (Op* op : prologue.ops) op->parent = &block;
    block.ops.insert(block.ops.begin() + static_cast<std::ptrdiff_t>(known_at),
                     prologue.ops.begin(), prologue.ops.end());
  }

private:
  void number_runs(Builder& b, ArrayRef<PackedVariable> variables) {
    exists_ = b.constant(bool_, 1);
    int first_bit = 0;
    for (const auto& [variable, count, factor] : variables) {
      Value* within = b.iota_over({variable->type.dtype, {size_}}, (factor - 1) << first_bit);
      Value* first = b.with_number(Opcode::mul, variable, factor);
      Value* runs = runs_[variable] = b.binary(Opcode::add, within, first);
      exists_ = b.binary(Opcode::bit_and, exists_,
                         b.binary(Opcode::lt, within, b.binary(Opcode::sub, count, first)));
      varying_.insert(runs);
      first_bit += log2_of(factor);
    }
    varying_.insert(exists_);
  }

  /// `value` with the packed axis, stretched to `shape`, which has that axis too.
  Value* stretched(Builder& b, Value* value, ArrayRef<int64_t> shape) const {
    if (varying_.contains(value) && value->type.rank() == 1) {
      Dims column(shape.size(), 1);
      column[0] = size_;
      value = b.reshape(value, column);
    }
    return b.broadcast(value, shape);
  }

  Dims packed_shape(const Value* value) const {
    Dims shape = value->type.shape;
    if (!varying_.contains(value)) shape.insert(shape.begin(), size_);
    return shape;
  }

  void stretch_tiles(Builder& b, llvm::MutableArrayRef<Value*> values,
                     ArrayRef<int64_t> shape) const {
    for (Value*& value : values)
      if (!value->type.is_scalar()) value = stretched(b, value, shape);
  }

  void visit(Rewriter& b, Op& op) {
    for (Value*& operand : op.operands) operand = ir::mapped(runs_, operand);
    if (op.kind() == OpKind::control) return visit_control(b, op);
    if (op.opcode != Opcode::atomic &&
        llvm::none_of(op.operands, [&](const Value* x) { return varying_.contains(x); }))
      return;
    if (MemoryOp::matches(op)) return visit_access(b, op);
    if (op.opcode == Opcode::assert_true) {
      Value*& holds = op.operands[0];
      holds = b.select(stretched(b, exists_, holds->type.shape), holds, b.constant(bool_, 1));
      return;
    }

    const Dims& shape = op.result()->type.shape;
    if (op.kind() == OpKind::elementwise) return stretch_tiles(b, op.operands, shape);
    if (op.opcode == Opcode::broadcast) {
      Value* result = stretched(b, op.operands[0], shape);
      varying_.insert(result);
      return b.replace(op, result);
    }
    for (Value*& operand : op.operands) operand = b.broadcast(operand, packed_shape(operand));
    if (op.opcode == Opcode::scan) ++op.get<ir::ScanAxis>().axis;
    if (op.opcode == Opcode::permute) {
      SmallVector<int>& axes = op.get<ir::Permutation>().axes;
      for (int& axis : axes) ++axis;
      axes.insert(axes.begin(), 0);
    }
    if (op.opcode == Opcode::take)
      op.operands[1] = b.binary(Opcode::add, op.operands[1],
                                b.iota({i32, shape}, 0, op.operands[0]->type.size() / size_));
  }

  void visit_control(Builder& b, Op& op) const {
    for (Block* region : op.regions)
      for (Value*& yield : region->yields) yield = ir::mapped(runs_, yield);
    for (int i = 0; i < count_of(op.results); ++i) {
      if (!varying_.contains(op.results[i])) continue;
      const Dims& shape = op.results[i]->type.shape;
      if (op.is_loop()) op.operands[i] = stretched(b, op.operands[i], shape);
      for (Block* region : op.regions) {
        Builder at_end = b.in(*region);
        region->yields[i] = stretched(at_end, region->yields[i], shape);
      }
    }
  }

  void visit_access(Builder& b, Op& op) const {
    const MemoryOp access(op);
    const Dims shape = packed_shape(access.partition());
    ir::Window window = access.window();
    window.moves.resize(window.moves.size() + log2_of(size_));
    op.operands[0] = b.partition(access.view().value(), shape, window);
    stretch_tiles(b, llvm::MutableArrayRef<Value*>(op.operands).drop_front(), shape);
    // Loads are bounded by their tensors already, so runs that do not exist may load.
    if (access.writes()) add_mask(b, op, stretched(b, exists_, shape));
  }

  int64_t size_ = 1;
  DenseSet<const Value*> varying_;
  ir::ValueMap runs_;
  Value* exists_ = nullptr;
};

} // namespace

void pack(Function& function, Block& block, ArrayRef<PackedVariable> variables, size_t known_at) {
  const Packer packer(function, block, variables, known_at);
}

} // namespace tilejit::codegen
