#include "widen.h"

#include "ir/memory_op.h"

#include <llvm/ADT/SetVector.h>

namespace tilejit::dsl {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;
using ValueSet = llvm::SetVector<Value*>;

Op* op_of(const Value* value) { return value->def ? value->def : value->owner->parent; }

bool is_carried(const Value* value) {
  const Op* op = op_of(value);
  return op && op->kind() == ir::OpKind::control && value->position() < count_of(op->results);
}

/// An op's operands, or all that a carried variable ever holds.
Values sources_of(const Value* value) {
  const Op& op = *op_of(value);
  if (!is_carried(value)) return op.operands;
  const int i = value->position();
  Values sources = {op.results[i]};
  for (const ir::Block* region : op.regions) sources.push_back(region->yields[i]);
  if (op.is_loop()) sources.append({op.operands[i], op.body().arguments[i]});
  return sources;
}

/// The seeds and what they are made of, as far as `passes` goes.
ValueSet behind(ArrayRef<Value*> seeds, function_ref<bool(Value*)> passes) {
  ValueSet found;
  const auto add = [&](ArrayRef<Value*> values) {
    for (Value* value : values)
      if (passes(value)) found.insert(value);
  };
  add(seeds);
  for (size_t i = 0; i < found.size(); ++i) add(sources_of(found[i]));
  return found;
}

/// Gives the chosen values the type `wide`, and casts what flows into or out of them.
void retype(ir::Function& function, const ValueSet& chosen, DType narrow, DType wide) {
  if (chosen.empty()) return;
  for (Value* value : chosen) value->type.dtype = wide;
  const auto fit = [&](ir::Builder b, Value*& use, bool wants_wide) {
    if (chosen.count(use) || use->type.dtype == narrow)
      use = b.cast(use, wants_wide ? wide : narrow);
  };
  ir::rewrite(function, [&](ir::Rewriter& b, Op& op) {
    const auto is_wide = [&](int i) {
      return i < count_of(op.results) && chosen.count(op.results[i]);
    };
    if (op.opcode == Opcode::cast && op.result()->type.dtype == wide && !is_wide(0)) return;
    const int indices = ir::MemoryOp::matches(op) ? ir::MemoryOp(op).view().rank() : 0;
    for (int i = 0; i < count_of(op.operands); ++i)
      if (i > indices || (i == 0 && indices == 0))
        fit(b, op.operands[i], is_wide(op.kind() == ir::OpKind::control ? i : 0));
    for (ir::Block* region : op.regions)
      for (int i = 0; i < count_of(region->yields); ++i)
        fit(b.in(*region), region->yields[i], is_wide(i));
  });
  ir::rewrite(function, [](ir::Rewriter& b, Op& op) {
    if (op.opcode == Opcode::cast && op.operands[0]->type == op.result()->type)
      b.replace(op, op.operands[0]);
  });
}

bool is_plain_arithmetic(const Op& op) {
  if (op.opcode == Opcode::cast)
    return op.operands[0]->constant() && !ir::is_float(op.operands[0]->type.dtype);
  return op.kind() == ir::OpKind::rearrange ||
         (op.kind() == ir::OpKind::elementwise && op.opcode != Opcode::bitcast &&
          op.opcode != Opcode::call && op.mode() == ir::MathMode{});
}

bool is_index_arithmetic(const Op& op) {
  using enum Opcode;
  return op.kind() == ir::OpKind::rearrange ||
         (op.opcode == cast && op.result()->type.dtype == i64) ||
         llvm::is_contained(ArrayRef<Opcode>({add, sub, mul, neg, shl, min, max, select}),
                            op.opcode);
}

} // namespace

void keep_digits(ir::Function& function, const HostNumbers& numbers) {
  Values seeds;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::cast && op.result()->type.dtype == f64)
      seeds.push_back(op.operands[0]);
  });
  const ValueSet candidates = behind(seeds, [&](const Value* value) {
    return value->type.dtype == f32 && (numbers.count(value) || is_carried(value) ||
                                        (value->def && is_plain_arithmetic(*value->def)));
  });

  // A value that has met a true f32 is one itself.
  DenseMap<const Value*, Values> users;
  ValueSet rounded;
  for (Value* value : candidates)
    for (Value* source : sources_of(value)) {
      users[source].push_back(value);
      if (source->type.dtype == f32 && !candidates.count(source)) rounded.insert(value);
    }
  for (size_t i = 0; i < rounded.size(); ++i)
    for (Value* user : users.lookup(rounded[i])) rounded.insert(user);

  const ValueSet chosen =
      behind(seeds, [&](Value* value) { return candidates.count(value) && !rounded.count(value); });
  for (const Value* value : chosen)
    if (value->constant()) value->def->get<ir::Literal>().bits = numbers.lookup(value);
  retype(function, chosen, f32, f64);
}

void widen_indices(ir::Function& function) {
  Values seeds;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.opcode == Opcode::make_tensor_view) // the bounds of a slice
      for (Value* extent : ArrayRef<Value*>(op.operands).slice(1, op.result()->type.rank()))
        if (extent->type.dtype == i64) seeds.push_back(extent);
    if (!ir::MemoryOp::matches(op)) return;
    const ir::MemoryOp access(op);
    for (int axis = 0; axis < access.view().rank(); ++axis)
      if (access.view().extent(axis)->type.dtype == i64 && access.window().steps[axis] == 1)
        seeds.push_back(access.indices()[axis]);
  });
  ValueSet chosen = behind(seeds, [](const Value* value) {
    return (value->type.dtype == i32 || value->type.dtype == i64) &&
           (is_carried(value) || (value->def && is_index_arithmetic(*value->def)));
  });
  chosen.remove_if([](const Value* value) { return value->type.dtype == i64; });
  retype(function, chosen, i32, i64);
}

} // namespace tilejit::dsl
