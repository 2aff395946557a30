#include "analysis/associative.h"

#include <cmath>

namespace tilejit::codegen {
namespace {

std::optional<Combiner> as_combiner(const Op& op) {
  using enum Opcode;
  if (!llvm::is_contained(ArrayRef<Opcode>({add, mul, min, max, bit_and, bit_or, bit_xor}),
                          op.opcode) ||
      op.mode().rounding != Rounding::nearest)
    return std::nullopt;
  return Combiner{op.opcode, {.propagate_nan = op.mode().propagate_nan}};
}

/// What a use does to the value that it takes.
std::optional<Combiner> folding(const Uses::Use& use) {
  const Op& op = *use.op;
  const bool adds = op.opcode == Opcode::sub ? use.position == 0
                                             : use.position == 2 && (op.opcode == Opcode::mma ||
                                                                     op.opcode == Opcode::fma);
  return adds && op.mode().rounding == Rounding::nearest ? Combiner{Opcode::add} : as_combiner(op);
}

} // namespace

std::optional<Combiner> Combiner::of(const Op& op) {
  const Block& body = op.body();
  if (op.results.size() != 1 || body.ops.size() != 1 || body.ops[0]->operands != body.arguments ||
      body.yields[0]->def != body.ops[0])
    return std::nullopt;
  return as_combiner(*body.ops[0]);
}

std::optional<Combiner> Combiner::of(const Op& loop, int carried, const Uses& uses) {
  std::optional<Combiner> found;
  for (const Value* link = loop.body().arguments[carried]; uses.is_single(link);) {
    const Uses::Use use = uses.of(link).front();
    if (use.is_yield) return use.op == &loop && use.position == carried ? found : std::nullopt;
    const std::optional<Combiner> next = folding(use);
    if (!next || (found && next != found) || use.op->parent != &loop.body()) break;
    found = next;
    link = use.op->result();
  }
  return std::nullopt;
}

std::optional<Combiner> Combiner::of_unread_atomic(const Op& op, const Uses& uses) {
  if (op.opcode != Opcode::atomic || op.get<ir::Atomic>().kind >= ir::Atomic::Kind::xchg ||
      !uses.of(op.result()).empty())
    return std::nullopt;
  return Combiner{op.get<ir::Atomic>().combiner()};
}

SmallVector<Partial> partials_of(const Op& loop, const Uses& uses) {
  const auto has_effect = [](const Op& op) { return op.kind() == OpKind::effect; };
  if (loop.parent->parent) return {};
  for (const Op* op : loop.parent->ops) {
    if (has_effect(*op) || llvm::any_of(op->regions, [&](const Block* region) {
          return ir::contains_op(*region, has_effect);
        }))
      return {};
    if (op == &loop) break;
  }
  SmallVector<Partial> partials;
  for (Value* value : loop.results) {
    const std::optional<Combiner> combiner = Combiner::of(loop, value->position(), uses);
    if (!combiner || value->type.rank() + 2 > limits::rank) return {};
    const Op* user = uses.is_single(value) ? uses.of(value).front().op : nullptr;
    const bool is_reduced = user && user->opcode == Opcode::reduce && user->parent == loop.parent &&
                            Combiner::of(*user) == combiner;
    partials.push_back({*combiner, is_reduced ? user->result() : value});
  }
  return partials;
}

ir::Bits Combiner::identity(DType dtype) const {
  double value = -0.0;
  if (opcode == Opcode::bit_and) return ir::convert(~ir::Bits{0}, i64, dtype);
  if (opcode == Opcode::mul) value = 1;
  // As an integer, an infinity is the type's last value.
  if (opcode == Opcode::min || opcode == Opcode::max)
    value = ir::is_float(dtype) && !mode.propagate_nan ? NAN
            : opcode == Opcode::min                    ? INFINITY
            : dtype == bool_                           ? 0
                                                       : -INFINITY;
  return ir::convert(ir::from_double(value, f64), f64, dtype);
}

} // namespace tilejit::codegen
