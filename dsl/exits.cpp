// Break, continue and return, in an IR that has no jumps.
//
// Tracing goes straight on past an exit. When its region closes, the ops after it move under a
// branch, whose other side keeps the variables as they were at the exit. A hidden variable tells
// the regions around what is being left, and a counted loop that may stop becomes a do_while.
#include "tracer.h"

namespace tilejit::dsl {
namespace {

using ir::Opcode;
using ir::Value;

Value* code_of(ir::Builder& b, Leave what) { return b.integer(i32, static_cast<int>(what)); }

} // namespace

void Tracer::leave(Leave what, Value* condition, Location at) {
  bool is_in_loop = false;
  for (const Scope& scope : llvm::drop_begin(scopes_)) {
    if (scope.block->parent->has_combiner()) fail(at, "a combiner cannot be left early");
    is_in_loop |= scope.block->parent->is_loop();
  }
  if (what != Leave::kernel && !is_in_loop)
    fail(at, "there is no tj::range or tj::while_loop to leave here; a native loop unrolls");
  if (leaving_ == none) {
    ir::Builder outermost(function, *function.body, at);
    leaving_ = static_cast<Slot>(variables_.size());
    variables_.push_back({{code_of(outermost, Leave::nothing)}, 0, 0});
  }
  ir::Builder b = builder(at);
  bind(leaving_, {b.select(condition, code_of(b, what), code_of(b, Leave::nothing))});
  add_exit(what, b.with_number(Opcode::bit_xor, condition, 1), at);
}

void Tracer::add_exit(Leave what, Value* stays, Location at) {
  Scope& scope = scopes_.back();
  if (count_of(scope.exits) == limits::nesting)
    fail(at, "a body has at most {} exits; join their conditions with ||", limits::nesting);
  scope.farthest = std::max(scope.farthest, what);
  Exit& exit = scope.exits.emplace_back(Exit{scope.block->ops.size(), stays, at});
  for (const auto& [slot, binding] : scope.bindings) exit.values[slot] = binding.content.value;
}

void Tracer::pass_on_exit(Leave what, Location at) {
  if (what == Leave::nothing) return;
  ir::Builder b = builder(at);
  add_exit(what, b.binary(Opcode::eq, read(leaving_).value, code_of(b, Leave::nothing)), at);
}

Value* Tracer::on_entry(Slot slot, Binding& binding) {
  if (binding.argument) return binding.argument;
  ir::Block& block = *scopes_.back().block;
  Value* outside = read_at(slot, count_of(scopes_) - 2).value;
  if (!outside || !block.parent->is_loop()) return outside;
  binding.initial = outside;
  return binding.argument = function.add_argument(block, outside->type);
}

void Tracer::guard_exits() {
  Scope& scope = scopes_.back();
  ir::Block& block = *scope.block;
  for (; !scope.exits.empty(); scope.exits.pop_back()) {
    const Exit& exit = scope.exits.back();
    ir::Op& guard = *function.new_op(Opcode::if_else, exit.at);
    guard.operands = {exit.stays};
    ir::Builder b(function, block, exit.at), rest = b.in(*function.new_block(&guard)),
                                             gone = b.in(*function.new_block(&guard));
    for (ir::Op* op : llvm::drop_begin(block.ops, exit.position)) rest.append(*op);
    block.ops.resize(exit.position);
    b.append(guard);

    const auto merge = [&](Value*& last, Value* early) {
      check_merge(*block.parent, early, last);
      rest.block.yields.push_back(last);
      gone.block.yields.push_back(early);
      last = function.add_result(guard, last->type);
    };
    for (Value*& goes_on : block.yields) merge(goes_on, gone.constant(bool_, 1));
    for (auto& [slot, binding] : scope.bindings) {
      Value*& last = binding.content.value;
      Value* early = exit.values.count(slot) ? exit.values.lookup(slot) : on_entry(slot, binding);
      if (!last || last == early) continue;
      // One that had no value yet cannot be read where the exit leads.
      merge(last,
            early ? early : gone.broadcast(gone.constant(last->type.dtype, 0), last->type.shape));
    }
  }
}

void Tracer::guard_trip() {
  Scope& scope = scopes_.back();
  if (scope.exits.empty()) return;
  guard_exits();
  ir::Block& body = *scope.block;
  ir::Op& loop = *body.parent;
  ir::Builder b = builder(loop.at);
  if (scope.farthest == Leave::trip) return bind(leaving_, {code_of(b, Leave::nothing)});

  if (loop.opcode == Opcode::for_loop) {
    // A do_while makes one trip in any case, so that trip begins with an exit.
    Value *counter = body.arguments[0], *count = loop.operands[0];
    scope.exits.push_back({1, b.binary(Opcode::lt, counter, count), loop.at});
    std::rotate(body.ops.begin(), body.ops.end() - 1, body.ops.end());
    guard_exits();
    Value* next = b.with_number(Opcode::add, counter, 1);
    loop.opcode = Opcode::do_while;
    loop.operands = {b.in(*scopes_.end()[-2].block).integer(count->type.dtype, 0)};
    body.yields = {next, b.binary(Opcode::lt, next, count)};
  }
  Value* leaving = read(leaving_).value;
  body.yields.back() = b.binary(Opcode::bit_and, body.yields.back(),
                                b.binary(Opcode::lt, leaving, code_of(b, Leave::loop)));
  Value* returns = b.binary(Opcode::eq, leaving, code_of(b, Leave::kernel));
  bind(leaving_, {b.select(returns, leaving, code_of(b, Leave::nothing))});
}

} // namespace tilejit::dsl
