#include "tracer.h"

#include "notice.h"

#include <atomic>

namespace tilejit::dsl {
namespace {

thread_local Tracer* active_tracer = nullptr;
std::atomic<uint64_t> traces_started = 0;

} // namespace

/// A variable must leave a region as the same kind of thing on every path.
void Tracer::check_merge(const ir::Op& region, const ir::Value* before, const ir::Value* after) {
  const char* what = region.is_loop() ? "loop" : "branch";
  const Location at = after->def ? after->def->at : region.at;
  if (before->type.kind != ir::Type::Kind::tile)
    fail(at, "a view declared outside the {} at {} is assigned inside it; declare a new view there",
         what, location_text(region.at));
  if (before->type != after->type)
    fail(at,
         "a variable changes from {} to {} in the {} at {}; it must keep its type and shape (see "
         "astype and broadcast_to)",
         before->type.text(), after->type.text(), what, location_text(region.at));
}

Tracer::Tracer(ir::Function& function)
    : id(++traces_started), function(function), callers(function.at),
      outer_(std::exchange(active_tracer, this)), scopes_{{function.body, 0}} {}

Tracer::~Tracer() { active_tracer = outer_; }

Tracer* Tracer::active() { return active_tracer; }

Tracer& Tracer::current(Location at) {
  if (!active_tracer) fail(at, "tiles and views can only be used inside a kernel's body");
  if (active_tracer->deferred_) fail(active_tracer->deferred_at_, "{}", active_tracer->deferred_);
  return *active_tracer;
}

ir::Builder Tracer::builder(Location at) {
  if (function.ops_created() > limits::operations)
    fail(at, "the kernel has more than {} operations; a native loop unrolls, so use tj::range",
         limits::operations);
  callers.reached(at);
  return {function, *scopes_.back().block, at};
}

void Tracer::finish() {
  current(function.at);
  if (scopes_.size() > 1) fail(scopes_.back().block->parent->at, "this region was never closed");
  guard_exits();
  ir::follow_replacements(function);
  keep_digits(function, host_numbers);
  widen_indices(function);
  for (const auto& [value, exact] : host_numbers)
    if (value->type.dtype == f32 && exact << 1 != 0 && ir::to_double(*value->constant(), f32) == 0)
      notice(value->location(), Notice::range, "{} is 0 in f32; astype the tile to f64 first",
             ir::to_double(exact, f64));
}

ir::Value* Tracer::reconciled(ir::Builder b, ir::Value* value, DType dtype) const {
  const DType from = value->type.dtype;
  if (!grown_at_.file || value->type.kind != ir::Type::Kind::tile || !ir::is_integer(from) ||
      !ir::is_integer(dtype) || ir::is_signed(from) != ir::is_signed(dtype))
    return value;
  if (size_of(from) > size_of(dtype))
    notice(b.at, Notice::range,
           "this {} becomes {}, and wraps if it is too large; say so with astype, or give the "
           "value at {} another type",
           from, dtype, location_text(grown_at_));
  return b.cast(value, dtype);
}

void Tracer::defer(Location at, const char* message) noexcept {
  if (deferred_) return;
  deferred_ = message;
  deferred_at_ = at;
}

bool Tracer::is_alive(Slot slot) const {
  const Variable& variable = variables_[slot];
  return variable.depth < count_of(scopes_) && scopes_[variable.depth].id == variable.scope;
}

Slot Tracer::inherited(Slot slot) const {
  const Slot origin = variables_[slot].origin;
  return origin != none && variables_[origin].heir == slot ? origin : none;
}

Slot Tracer::resolve(Slot slot) const {
  while (slot != none && !is_alive(slot)) slot = inherited(slot);
  return slot;
}

Slot Tracer::declare(Content content) {
  variables_.push_back({content, count_of(scopes_) - 1, scopes_.back().id});
  return static_cast<Slot>(variables_.size() - 1);
}

Content Tracer::read(Slot slot) {
  slot = resolve(slot);
  if (slot == none)
    return {nullptr, "is used outside the loop or branch that made it; declare its variable "
                     "before that region"};
  return read_at(slot, count_of(scopes_) - 1);
}

Content Tracer::read_at(Slot slot, int depth) {
  if (depth == variables_[slot].depth) return variables_[slot].content;
  Scope& scope = scopes_[depth];
  if (const auto found = scope.bindings.find(slot); found != scope.bindings.end())
    return found->second.content;
  const Content outside = read_at(slot, depth - 1);
  if (!outside.value || !scope.block->parent->is_loop()) return outside;
  ir::Value* argument = outside.value->type.kind == ir::Type::Kind::tile
                            ? function.add_argument(*scope.block, outside.value->type)
                            : outside.value;
  scope.bindings[slot] = {{argument}, argument, outside.value};
  return {argument};
}

void Tracer::bind(Slot slot, Content content) {
  for (; slot != none; slot = inherited(slot)) {
    if (!is_alive(slot)) continue;
    if (variables_[slot].depth == count_of(scopes_) - 1)
      variables_[slot].content = content;
    else
      scopes_.back().bindings[slot].content = content;
  }
}

Slot Tracer::write(Slot slot, Content content) {
  slot = resolve(slot);
  if (slot == none) return declare(content);
  variables_[slot].heir = none;
  bind(slot, content);
  return slot;
}

Slot Tracer::move_from(Slot source) {
  const Slot heir = declare(read(source));
  source = resolve(source);
  if (source != none &&
      (variables_[source].depth < variables_[heir].depth || inherited(source) != none)) {
    variables_[source].heir = heir;
    variables_[heir].origin = source;
  }
  return heir;
}

bool Tracer::is_outer(Slot slot) const {
  slot = resolve(slot);
  return slot != none &&
         (variables_[slot].depth < count_of(scopes_) - 1 || inherited(slot) != none);
}

void Tracer::destroy(Slot slot) {
  callers.destroyed(slot);
  variables_[slot].is_destroyed = true;
  if (variables_[slot].heir != none || !is_alive(slot) || std::uncaught_exceptions() > 0) return;
  if (variables_[slot].depth < count_of(scopes_) - 1) note_container_change();
  for (const Scope& scope : llvm::drop_begin(scopes_, variables_[slot].depth + 1))
    if (scope.bindings.lookup(slot).argument)
      defer(scope.block->parent->at,
            "a tile from before this loop is read and then destroyed inside it, so the next trip "
            "has nothing to read; assign to the elements of a container instead of replacing it");
}

ir::Block& Tracer::open(ir::Op& op) {
  if (count_of(scopes_) > limits::nesting)
    fail(op.at, "loops and branches nest more than {} deep", limits::nesting);
  scopes_.push_back(
      {function.new_block(&op), ++scopes_opened_, {}, static_cast<Slot>(variables_.size())});
  return *scopes_.back().block;
}

Scope Tracer::pop() {
  Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  return scope;
}

void Tracer::check_containers(const Scope& scope) const {
  const ir::Op& op = *scope.block->parent;
  if (scope.changes_container)
    notice(op.at, Notice::region,
           "tiles from before this {} are destroyed or change containers inside it. Its body is "
           "traced once, so that happens however often it runs; assign to the elements instead",
           op.is_loop() ? "loop" : "branch");
  for (Slot slot = scope.first_slot; op.is_loop() && slot < variables_.size(); ++slot)
    if (const Variable& variable = variables_[slot];
        variable.scope == scope.id && !variable.is_destroyed && variable.origin == none)
      return notice(op.at, Notice::region,
                    "a tile that is made in this loop outlives it, in a vector or an optional. The "
                    "body is traced once, so no trip sees the one before; make the tile before "
                    "the loop, and assign to it");
}

void Tracer::close_loop() {
  guard_trip();
  const Scope scope = pop();
  check_containers(scope);
  ir::Block& body = *scope.block;
  ir::Op& loop = *body.parent;
  builder(loop.at).append(loop);
  // The trip count, the counter and the condition follow the carried values.
  const ir::Values count = std::exchange(loop.operands, {});
  const ir::Values condition = std::exchange(body.yields, {});
  const ir::Values counter(body.arguments.begin(), body.arguments.begin() + count.size());
  body.arguments.clear();

  for (const auto& [slot, binding] : scope.bindings) {
    ir::Values last = {binding.content.value};
    if (last[0]) ir::follow_replacements(last);
    if (last[0] && last[0] == binding.argument) {
      if (binding.argument != binding.initial) binding.argument->replacement = binding.initial;
      continue;
    }
    if (binding.argument && !last[0])
      fail(loop.at, "a variable that this loop reads {} when a trip ends", binding.content.trouble);
    ir::Value* initial = binding.argument ? binding.initial : read(slot).value;
    if (!initial || !last[0]) {
      bind(slot, {nullptr, "is assigned only inside a loop, which may not run; give it a value "
                           "before the loop"});
      continue;
    }
    last[0] = reconciled({function, body, loop.at}, last[0], initial->type.dtype);
    check_merge(loop, initial, last[0]);
    loop.operands.push_back(initial);
    if (binding.argument)
      body.arguments.push_back(binding.argument);
    else
      function.add_argument(body, initial->type);
    body.yields.push_back(last[0]);
    bind(slot, {function.add_result(loop, initial->type)});
  }
  loop.operands.append(count);
  body.arguments.append(counter);
  body.yields.append(condition);
  if (loop.opcode == ir::Opcode::do_while && !counter.empty())
    function.add_result(loop, counter[0]->type);
  if (scope.farthest == Leave::kernel) pass_on_exit(scope.farthest, loop.at);
}

Scope Tracer::close_branch() {
  check_containers(scopes_.back());
  guard_exits();
  return pop();
}

void Tracer::join_branches(const Scope& then, const Scope& otherwise) {
  ir::Op& branch = *then.block->parent;
  builder(branch.at).append(branch);
  auto assigned = then.bindings;
  for (const auto& entry : otherwise.bindings) assigned.insert(entry);

  // All are read before any is bound, since binding an heir also binds its origin.
  std::vector<std::pair<Slot, Content>> merged;
  for (const Slot slot : llvm::make_first_range(assigned)) {
    const auto value_in = [&](const Scope& side) {
      return side.bindings.count(slot) ? side.bindings.lookup(slot).content.value
                                       : read(slot).value;
    };
    ir::Value *first = value_in(then), *second = value_in(otherwise);
    if (!first || !second) {
      merged.push_back({slot,
                        {nullptr, "is assigned on only one side of a branch; give it a "
                                  "value before the branch"}});
      continue;
    }
    if (size_of(first->type.dtype) < size_of(second->type.dtype))
      first = reconciled({function, *then.block, branch.at}, first, second->type.dtype);
    else
      second = reconciled({function, *otherwise.block, branch.at}, second, first->type.dtype);
    if (then.bindings.count(slot))
      check_merge(branch, second, first);
    else
      check_merge(branch, first, second);
    then.block->yields.push_back(first);
    otherwise.block->yields.push_back(second);
    merged.push_back({slot, {function.add_result(branch, first->type)}});
  }
  for (const auto& [slot, content] : merged) bind(slot, content);
  pass_on_exit(std::max(then.farthest, otherwise.farthest), branch.at);
}

void Tracer::close_combiner() {
  const Scope scope = pop();
  ir::Op& op = *scope.block->parent;
  if (!scope.bindings.empty()) fail(op.at, "a combiner may not assign to variables outside it");
  builder(op.at).append(op);
}

void Tracer::abandon_loop() noexcept {
  // Regions inside the loop are still open if an exception came from one.
  while (scopes_.size() > 1) {
    const ir::Op& op = *pop().block->parent;
    if (op.opcode != ir::Opcode::for_loop) continue;
    defer(op.at, "a native break, return or exception left this traced loop; use tj::break_if "
                 "or tj::return_if");
    return;
  }
}

} // namespace tilejit::dsl
