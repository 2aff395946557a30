// The blocks that share a row meet once for its maximum, and again for the sum of exp(x - maximum).
// Where that exp is approximate anyway, each can use its own maximum, and they meet once:
//
//     m = cluster_max(max(x))             own = max(x);  p = exp(x - own)
//     e = exp(x - m)                =>    m, s = cluster_reduce(own, sum(p))
//     s = cluster_sum(sum(e))             e = p * exp(own - m)
#include "analysis/associative.h"
#include "analysis/products.h"
#include "passes/passes.h"

#include <numbers>

namespace tilejit::codegen {
namespace {

/// A reduction across a cluster.
struct Exchange {
  Op *across, *within;
  Op* masking; ///< the select that keeps dead elements out, if any
  Value* tile;

  static std::optional<Exchange> of(Op& op, Opcode combiner) {
    const std::optional<Combiner> own =
        op.opcode == Opcode::cluster_reduce ? Combiner::of(op) : std::nullopt;
    Op* within = own ? op.operands[0]->defined_by(Opcode::reduce) : nullptr;
    if (!within || own->opcode != combiner || op.result()->type.dtype != f32) return std::nullopt;
    Value* tile = within->operands[0];
    Op* masking = tile->defined_by(Opcode::select);
    if (masking && masking->operands[2]->constant() != own->identity(f32)) masking = nullptr;
    return Exchange{&op, within, masking, unreshaped(masking ? masking->operands[1] : tile)};
  }

  static Value* unreshaped(Value* x) {
    return x->defined_by(Opcode::reshape) ? x->def->operands[0] : x;
  }
  uint32_t folded() const { return within->get<ir::IndexBits>().mask; }
  Value* mask() const { return masking ? masking->operands[0] : nullptr; }
};

Value* number(Builder& b, double x) { return b.constant(f32, ir::from_double(x, f32)); }

/// Whether each element of `spread` is the result of `top` for its own row.
bool spreads(const Value* spread, const Exchange& top, const Value* result) {
  const Rearranged found = look_through_rearranges(spread);
  return found.source == result && found.spreads_along(top.folded());
}

/// Whether `power` is an approximate exp(x - maximum), as written or as `fast_math` leaves it.
bool is_relative_power(const Op* power, const Exchange& top) {
  const Op* exponent = power && power->mode().approx ? power->operands[0]->def : nullptr;
  if (!exponent || exponent->operands.size() < 2 ||
      Exchange::unreshaped(exponent->operands[0]) != top.tile)
    return false;
  const Value* maximum = top.across->result();
  if (power->opcode == Opcode::exp)
    return exponent->opcode == Opcode::sub && spreads(exponent->operands[1], top, maximum);
  if (power->opcode != Opcode::exp2 || exponent->opcode != Opcode::fma) return false;
  const Value* factor = look_through_rearranges(exponent->operands[1]).source;
  const Op *offset = look_through_rearranges(exponent->operands[2]).source->defined_by(Opcode::mul),
           *negation = offset ? offset->operands[0]->defined_by(Opcode::neg) : nullptr,
           *choice = factor->defined_by(Opcode::select),
           *test = choice ? choice->operands[0]->defined_by(Opcode::lt) : nullptr;
  return negation && test && offset->operands[1] == factor &&
         choice->operands[1]->constant() == ir::from_double(std::numbers::log2e_v<float>, f32) &&
         test->operands[1]->constant() == ir::from_double(0x1p24, f32) &&
         Exchange::unreshaped(negation->operands[0]) == maximum &&
         spreads(exponent->operands[2], top, offset->result());
}

class Merger {
public:
  Merger(Builder& b, const Exchange& top, const Exchange& sum)
      : b_(b), top_(top), mode_(sum.tile->def->mode()) {
    Value *own = top.within->result(), *x = sum.tile->def->operands[0]->def->operands[0];
    // A part that holds nothing but minus infinity adds nothing.
    Value* finite = b.binary(Opcode::max, own, number(b, std::numeric_limits<float>::lowest()));
    powers = b.elementwise(Opcode::exp, b.binary(Opcode::sub, x, spread(finite, x)), mode_);
    ir::ValueMap map;
    Value* counted = b.reshape(powers, sum.within->operands[0]->type.shape);
    map[sum.within->operands[0]] =
        sum.masking ? b.select(sum.mask(), counted, number(b, 0)) : counted;

    const Op& both = exchange(own, b.clone(*sum.within, map).result());
    Value* maximum = top.across->result()->replacement = both.results[0];
    // With no finite maximum, all is NaN.
    Value* validity =
        b.select(b.binary(Opcode::eq, maximum, number(b, -INFINITY)), number(b, NAN), number(b, 1));
    sum.across->result()->replacement = b.binary(Opcode::mul, both.results[1], validity);
    scale = spread(b.binary(Opcode::mul, decay(b, own, maximum), validity), x);
  }

  Value *powers, *scale;

private:
  Value* decay(Builder& b, Value* from, Value* to) const {
    return b.select(b.binary(Opcode::eq, from, to), number(b, 1),
                    b.elementwise(Opcode::exp, b.binary(Opcode::sub, from, to), mode_));
  }

  Value* spread(Value* for_rows, const Value* like) const {
    const Type& whole = top_.within->operands[0]->type;
    Dims kept = whole.shape;
    for (int axis = 0; axis < whole.rank(); ++axis)
      if (whole.axis_mask(axis) & top_.folded()) kept[axis] = 1;
    return b_.reshape(b_.broadcast(b_.reshape(for_rows, kept), whole.shape), like->type.shape);
  }

  Op& exchange(Value* maximum, Value* sum) const {
    Op& op = b_.create(Opcode::cluster_reduce, {maximum->type, sum->type}, {maximum, sum});
    Builder b = b_.in(*b_.function.new_block(&op));
    Values x;
    while (x.size() < 4) x.push_back(b.function.add_argument(b.block, {f32}));
    Value* top = b.elementwise(Opcode::max, {x[0], x[2]}, Combiner::of(*top_.across)->mode);
    b.block.yields = {top, b.binary(Opcode::add, b.binary(Opcode::mul, x[1], decay(b, x[0], top)),
                                    b.binary(Opcode::mul, x[3], decay(b, x[2], top)))};
    return op;
  }

  Builder& b_;
  const Exchange& top_;
  ir::MathMode mode_;
};

bool folds_whole_axes(const Exchange& exchange) {
  const Type& type = exchange.within->operands[0]->type;
  return llvm::all_of(llvm::seq(0, type.rank()), [&](int axis) {
    return !(type.axis_mask(axis) & exchange.folded()) ||
           !(type.axis_mask(axis) & ~exchange.folded());
  });
}

bool merge(Function& function, const Exchange& top, const Exchange& sum) {
  if (top.folded() != sum.folded() || top.mask() != sum.mask() || !folds_whole_axes(top) ||
      top.across->result()->type != sum.across->result()->type ||
      !is_relative_power(sum.tile->def, top))
    return false;
  // What needs the maximum must wait for the sum too.
  std::vector<Op*>& ops = function.body->ops;
  const auto first = llvm::find(ops, top.across), last = llvm::find(ops, sum.across);
  if (std::any_of(first + 1, last, [](const Op* op) { return !op->is_pure(); })) return false;
  const DenseSet<const Value*> late = Uses(function).dependents(top.across->result());
  const std::vector<Op*> rest(
      std::stable_partition(first, last,
                            [&](const Op* op) { return !late.contains(op->result()); }),
      ops.end());
  ops.resize(ops.size() - rest.size());

  Builder b(function, *function.body, sum.across->at);
  const Merger merged(b, top, sum);
  Value* powers = sum.tile->replacement = b.binary(Opcode::mul, merged.powers, merged.scale);
  for (Op* op : rest) b.append(*op);
  // Where the powers are next scaled by row, the two scales become one.
  ir::rewrite(function, [&](Rewriter& at, Op& op) {
    if (op.opcode == Opcode::mul && op.mode() == ir::MathMode{} && op.operands[0] == powers &&
        (op.operands[1]->type.is_scalar() || op.operands[1]->defined_by(Opcode::broadcast)))
      op.operands = {merged.powers, at.binary(Opcode::mul, merged.scale, op.operands[1])};
  });
  simplify(function);
  return true;
}

} // namespace

void merge_exchanges(Function& function, Remarks& remarks) {
  SmallVector<Op*> exchanges;
  llvm::copy_if(function.body->ops, std::back_inserter(exchanges),
                [](const Op* op) { return op->opcode == Opcode::cluster_reduce; });
  for (size_t i = 1; i < exchanges.size(); ++i) {
    const auto top = Exchange::of(*exchanges[i - 1], Opcode::max),
               sum = Exchange::of(*exchanges[i], Opcode::add);
    if (top && sum && llvm::is_contained(function.body->ops, sum->across) &&
        merge(function, *top, *sum))
      remarks.add("the maximum at {} crosses the cluster together with the sum",
                  location_text(top->across->at));
  }
}

} // namespace tilejit::codegen
