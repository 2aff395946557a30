#include "ir/builder.h"

namespace tilejit::ir {
namespace {

Dims common_shape(ArrayRef<Value*> operands) {
  for (const Value* operand : operands)
    if (!operand->type.is_scalar()) return operand->type.shape;
  return {};
}

void clone_into(Builder builder, const Block& source, ValueMap& map) {
  builder.block.annotations = source.annotations;
  for (const Value* argument : source.arguments)
    (map[argument] = builder.function.add_argument(builder.block, argument->type))->annotations =
        argument->annotations;
  for (const Op* op : source.ops) builder.clone(*op, map);
  for (Value* yield : source.yields) builder.block.yields.push_back(mapped(map, yield));
}

} // namespace

Op& Builder::append(Op& op) {
  op.parent = &block;
  block.ops.push_back(&op);
  return op;
}

Op& Builder::create(Opcode opcode, ArrayRef<Type> results, ArrayRef<Value*> operands,
                    Attribute attribute) {
  Op& op = *function.new_op(opcode, at);
  op.operands.assign(operands.begin(), operands.end());
  op.attribute = std::move(attribute);
  for (const Type& type : results) function.add_result(op, type);
  return append(op);
}

Value* Builder::value(Opcode opcode, const Type& type, ArrayRef<Value*> operands,
                      Attribute attribute) {
  return create(opcode, type, operands, std::move(attribute)).result();
}

Op& Builder::clone(const Op& op, ValueMap& map) {
  Op& copy = create(op.opcode, {}, {}, op.attribute);
  copy.at = op.at;
  copy.caller = op.caller;
  copy.annotations = op.annotations;
  for (Value* operand : op.operands) copy.operands.push_back(mapped(map, operand));
  for (const Block* region : op.regions) clone_into(in(*function.new_block(&copy)), *region, map);
  for (const Value* result : op.results)
    (map[result] = function.add_result(copy, result->type))->annotations = result->annotations;
  return copy;
}

Value* Builder::constant(DType dtype, Bits bits) {
  return value(Opcode::constant, {dtype}, {}, Literal{bits});
}

Value* Builder::iota(const Type& type, int axis, int64_t scale) {
  return iota_over(type, type.axis_mask(axis), scale);
}

Value* Builder::iota_over(const Type& type, uint32_t mask, int64_t scale) {
  if (type.is_scalar()) return integer(type.dtype, 0);
  Weights weights{Dims(type.bits(), 0)};
  for (; mask; mask &= mask - 1, scale *= 2) weights.of_bit[std::countr_zero(mask)] = scale;
  return value(Opcode::iota, type, {}, std::move(weights));
}

Value* Builder::elementwise(Opcode opcode, ArrayRef<Value*> operands, MathMode mode) {
  return value(opcode,
               {is_comparison(opcode) ? bool_ : operands[0]->type.dtype, common_shape(operands)},
               operands, mode);
}

Value* Builder::select(Value* condition, Value* a, Value* b) {
  return value(Opcode::select, {a->type.dtype, common_shape({condition, a, b})}, {condition, a, b});
}

Value* Builder::cast(Value* x, DType dtype) {
  return x->type.dtype == dtype ? x : value(Opcode::cast, x->type.with(dtype), x);
}

Value* Builder::reshape(Value* x, ArrayRef<int64_t> shape) {
  const Type type{x->type.dtype, Dims(shape.begin(), shape.end())};
  if (type == x->type) return x;
  return value(x->type.is_scalar() ? Opcode::broadcast : Opcode::reshape, type, x);
}

Value* Builder::with_extent(Value* x, int axis, int64_t extent) {
  Dims shape = x->type.shape;
  shape[axis] = extent;
  return reshape(x, shape);
}

Value* Builder::among_first(ArrayRef<int64_t> shape, int axis, int64_t count) {
  const Type type{i32, Dims(shape.begin(), shape.end())};
  const int64_t run = count & -count;
  const uint32_t within_run = uint32_t(run - 1) << type.first_bit(axis);
  return with_number(Opcode::lt, iota_over(type, type.axis_mask(axis) & ~within_run), count / run);
}

Value* Builder::permute(Value* x, ArrayRef<int> axes) {
  if (llvm::is_sorted(axes)) return x;
  Type type{x->type.dtype};
  for (const int axis : axes) type.shape.push_back(x->type.shape[axis]);
  return value(Opcode::permute, type, x, Permutation{{axes.begin(), axes.end()}});
}

Value* Builder::broadcast(Value* x, ArrayRef<int64_t> shape) {
  if (!x->type.is_scalar()) {
    Dims aligned(shape.size() - x->type.shape.size(), 1);
    aligned.append(x->type.shape);
    x = reshape(x, aligned);
  }
  const Type type{x->type.dtype, Dims(shape.begin(), shape.end())};
  return type == x->type ? x : value(Opcode::broadcast, type, x);
}

Value* Builder::reduce(Opcode combiner, Value* x, uint32_t mask, ArrayRef<int64_t> shape,
                       MathMode mode) {
  const DType dtype = x->type.dtype;
  Op& op =
      create(Opcode::reduce, Type{dtype, Dims(shape.begin(), shape.end())}, x, IndexBits{mask});
  Builder inside = in(*function.new_block(&op));
  for (int side = 0; side < 2; ++side) function.add_argument(inside.block, {dtype});
  inside.block.yields = {inside.elementwise(combiner, inside.block.arguments, mode)};
  return op.result();
}

Value* Builder::partition(Value* view, ArrayRef<int64_t> shape, Window window) {
  const Type type{view->type.dtype, Dims(shape.begin(), shape.end()), Type::Kind::partition_view};
  return value(Opcode::make_partition_view, type, view, std::move(window));
}

Op& Builder::for_loop(Value* count, ArrayRef<Value*> initial,
                      function_ref<Values(Builder&, Value*, ArrayRef<Value*>)> body) {
  Op& loop = create(Opcode::for_loop, {}, initial);
  loop.operands.push_back(count);
  Builder inside = in(*function.new_block(&loop));
  Values carried;
  for (const Value* value : initial) {
    carried.push_back(function.add_argument(inside.block, value->type));
    function.add_result(loop, value->type);
  }
  inside.block.yields = body(inside, function.add_argument(inside.block, count->type), carried);
  return loop;
}

Op& Builder::if_then(Value* condition, ArrayRef<Value*> otherwise,
                     function_ref<Values(Builder&)> then) {
  Op& branch = create(Opcode::if_else, {}, condition);
  Builder inside = in(*function.new_block(&branch));
  inside.block.yields = then(inside);
  function.new_block(&branch)->yields.assign(otherwise.begin(), otherwise.end());
  for (const Value* value : otherwise) function.add_result(branch, value->type);
  return branch;
}

Weights row_major_weights(const Type& type, uint32_t bits) {
  Weights weights;
  int64_t stride = 1;
  for (int axis = type.rank() - 1; axis >= 0; --axis) {
    const bool counts = type.axis_mask(axis) & bits;
    for (int64_t step = 1; step < type.shape[axis]; step *= 2)
      weights.of_bit.push_back(counts ? step * stride : 0);
    if (counts) stride *= type.shape[axis];
  }
  return weights;
}

void Rewriter::keep(Op& op) {
  append(op);
  placed_ = true;
}

void Rewriter::replace(Op& op, ArrayRef<Value*> values) {
  for (auto [result, value] : llvm::zip(op.results, values)) result->replacement = value;
  erase();
}

void follow_replacements(llvm::MutableArrayRef<Value*> uses) {
  for (Value*& use : uses)
    while (use->replacement) use = use->replacement;
}

void follow_replacements(Function& function) {
  rewrite(function, [](Rewriter&, Op&) {});
}

void rewrite(Function& function, Block& block, function_ref<void(Rewriter&, Op&)> visit) {
  for (Op* op : std::exchange(block.ops, {})) {
    follow_replacements(op->operands);
    for (Block* region : op->regions) rewrite(function, *region, visit);
    Rewriter rewriter(function, block, op->at);
    visit(rewriter, *op);
    if (!rewriter.placed_) rewriter.append(*op);
  }
  follow_replacements(block.yields);
}

std::unique_ptr<Function> clone(const Function& function) {
  auto copy = std::make_unique<Function>(function.name, function.at);
  copy->inputs = function.inputs;
  ValueMap map;
  clone_into({*copy, *copy->body, function.at}, *function.body, map);
  return copy;
}

} // namespace tilejit::ir
