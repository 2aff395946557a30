// Lets blocks run in lockstep although they take different paths, or see different slices. All go
// through every op, and masks stand in for the branches, the ends of loops and the slices' edges:
//
//     for i < n:  sum += load(x.slice(a, b), i)
//     for i < the pack's largest n:  sum = i < n ? sum + load(x, a + i, mask: a + i < b) : sum
#include "analysis/addressing.h"
#include "analysis/lockstep.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// Has an access to a slice go to the whole tensor, where `starts` are the slice's.
void unslice_access(Builder& b, Op& op, ArrayRef<SliceStart> starts) {
  const MemoryOp access(op);
  const ir::TensorView view = access.view();
  const Type tile = access.tile();
  ir::Window window = access.window();
  Values whole = view.value()->def->operands;
  while (whole[0]->defined_by(Opcode::offset_pointer)) whole[0] = whole[0]->def->operands[0];

  for (int axis = 0; axis < view.rank(); ++axis) {
    if (llvm::none_of(starts, [&](const SliceStart& start) { return start.axis == axis; }))
      continue;
    Value* origin = b.with_number(Opcode::mul, b.cast(access.indices()[axis], i64),
                                  std::exchange(window.steps[axis], 1));
    // Beyond these ends all of the tile is outside, and within them the extent's type will do.
    const DType dtype = view.extent(axis)->type.dtype, unsigned_type = dtype == i32 ? u32 : u64;
    if (dtype == i32)
      origin =
          b.cast(b.with_number(Opcode::min, b.with_number(Opcode::max, origin, -window.span(axis)),
                               INT32_MAX),
                 i32);
    Value* places = b.cast(origin, unsigned_type);
    if (!tile.is_scalar()) {
      ir::Weights weights;
      for (int i = 0; i < tile.bits(); ++i) weights.of_bit.push_back(window.offset(axis, bit(i)));
      places = b.binary(Opcode::add, b.value(Opcode::iota, tile.with(unsigned_type), {}, weights),
                        places);
    }
    add_mask(b, op, b.binary(Opcode::lt, places, b.cast(view.extent(axis), unsigned_type)));

    for (const SliceStart& start : starts)
      if (start.axis == axis) origin = b.binary(Opcode::add, origin, b.cast(start.elements, dtype));
    op.operands[1 + axis] = origin;
    whole[1 + axis] = b.function.find_input(ir::Input::Kind::extent, view.argument(), axis);
  }
  op.operands[0] = b.partition(
      b.value(Opcode::make_tensor_view, view.value()->type, whole, view.value()->def->attribute),
      tile.shape, window);
}

class Predicator {
public:
  Predicator(Function& function, ArrayRef<Value*> ids, Value* exists)
      : varying_(varying_values(function, *function.body, ids)), exists_(exists) {
    Builder b(function, *function.body, function.at);
    run(b, std::exchange(function.body->ops, {}), nullptr);
    ir::follow_replacements(function);
  }

  SmallVector<RaggedLoop> loops;

private:
  /// Appends `ops`, for the blocks where `active` holds; null means all.
  void run(Builder& b, const std::vector<Op*>& ops, Value* active) {
    for (Op* op : ops) {
      b.at = op->at;
      const bool parts = varying_.contains(op->control()) && may_run_idly(*op);
      if (op->opcode == Opcode::if_else && parts) {
        run_both_sides(b, *op, active);
        continue;
      }
      if (op->opcode == Opcode::for_loop && (parts || active)) {
        run_longest(b, *op, active);
      } else if (op->kind() == OpKind::control) {
        for (Block* region : op->regions) run_region(b, *region, active);
      } else if (active && op->opcode == Opcode::assert_true) {
        op->operands[0] = b.select(active, op->operands[0], b.constant(bool_, 1));
      } else if (active && MemoryOp::matches(*op) && (MemoryOp(*op).writes() || varies(*op))) {
        add_mask(b, *op, active);
      }
      b.append(*op);
    }
  }

  void run_region(const Builder& around, Block& region, Value* active) {
    Builder b = around.in(region);
    run(b, std::exchange(region.ops, {}), active);
  }

  void run_both_sides(Builder& b, const Op& branch, Value* active) {
    Value* condition = branch.control();
    for (Block* side : branch.regions) {
      Value* taken = side == branch.regions[0]
                         ? condition
                         : b.binary(Opcode::bit_xor, condition, b.constant(bool_, 1));
      run(b, side->ops, both(b, active, taken));
    }
    for (auto [result, then, otherwise] :
         llvm::zip(branch.results, branch.regions[0]->yields, branch.regions[1]->yields))
      result->replacement = b.select(condition, then, otherwise);
  }

  void run_longest(Builder& b, Op& loop, Value* active) {
    Block& body = loop.body();
    Value* none = b.integer(loop.control()->type.dtype, 0);
    Value* count = b.select(both(b, active, exists_), loop.control(), none);
    loop.operands.back() = none;
    const std::vector<Op*> ops = std::exchange(body.ops, {});
    Builder inside = b.in(body);
    Value* goes_on = inside.binary(Opcode::lt, body.arguments.back(), count);
    run(inside, ops, goes_on);
    for (auto [yield, before] : llvm::zip(body.yields, body.arguments))
      yield = inside.select(goes_on, yield, before);
    loops.push_back({&loop, goes_on->def});
  }

  bool varies(const Op& op) const {
    return llvm::any_of(op.operands, [&](const Value* x) { return varying_.contains(x); });
  }
  static Value* both(Builder& b, Value* active, Value* more) {
    return active ? b.binary(Opcode::bit_and, active, more) : more;
  }

  const DenseSet<const Value*> varying_;
  Value* exists_;
};

} // namespace

void unslice(Function& function, const Facts& facts, ArrayRef<Value*> ids) {
  const DenseSet<const Value*> varying = varying_values(function, *function.body, ids);
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (!MemoryOp::matches(op)) return;
    const ir::TensorView view = MemoryOp(op).view();
    if (!varying.contains(view.value()) ||
        facts.arguments[view.argument()].kind == detail::Parameter::Kind::list)
      return;
    if (const auto starts = slice_starts(view)) unslice_access(b, op, *starts);
  });
  drop_dead(function);
}

SmallVector<RaggedLoop> predicate(Function& function, ArrayRef<Value*> ids, Value* exists) {
  return Predicator(function, ids, exists).loops;
}

void count_longest(Function& function, ArrayRef<RaggedLoop> loops) {
  DenseMap<const Op*, const Op*> tests;
  for (const RaggedLoop& ragged : loops) tests[ragged.loop] = ragged.test;
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (const Op* test = tests.lookup(&op))
      op.operands.back() =
          b.reduce(Opcode::max, test->operands[1], low_bits(test->result()->type.bits()), {});
  });
}

} // namespace tilejit::codegen
