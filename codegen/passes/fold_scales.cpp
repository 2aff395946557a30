// Attention scales its scores, takes their maximum, and subtracts that. A positive scale can wait
// until after the maximum, and then join the subtraction, which saves a product for each element:
//
//     top = max(s * scale)       top = max(s) * scale
//     s * scale - top            fma(s, scale, -top)
//
// A branch that changes the scores, as a mask does, scales them itself and leaves a scale of 1.
#include "analysis/associative.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// tile * scale, where the scale is a positive scalar.
struct Scaled {
  Value *tile, *scale;
};

bool is_plain(const Op& op, Opcode opcode) {
  return op.opcode == opcode && op.mode() == ir::MathMode{} && op.result()->type.dtype == f32;
}

bool takes_maximum(const Op& op) {
  const auto combiner = op.opcode == Opcode::reduce ? Combiner::of(op) : std::nullopt;
  return combiner && combiner->opcode == Opcode::max;
}

/// The scaling and the branches through which `x` comes, if it has been scaled.
SmallVector<const Op*> way_of(const Value* x) {
  SmallVector<const Op*> way;
  for (; x->defined_by(Opcode::if_else) && x->def->results.size() == 1 &&
         x->def->regions[1]->ops.empty();
       x = x->def->regions[1]->yields[0])
    way.push_back(x->def);
  if (!x->def || !is_plain(*x->def, Opcode::mul) ||
      llvm::count_if(x->def->operands, [](const Value* y) { return y->type.is_scalar(); }) != 1)
    return {};
  way.push_back(x->def);
  return way;
}

class Folder {
public:
  explicit Folder(Function& function) {
    ir::walk(*function.body, [&](const Op& op) {
      if (!takes_maximum(op) || !op.enclosing_loop()) return;
      const SmallVector<const Op*> way = way_of(op.operands[0]);
      if (llvm::all_of(way, [&](const Op* step) { return step->parent == op.parent; }))
        on_the_way_.insert(way.begin(), way.end());
    });
    if (on_the_way_.empty()) return;
    ir::rewrite(function, [&](Rewriter& b, Op& op) {
      if (!on_the_way_.contains(&op)) return fold_into(b, op);
      const Scaled found = op.opcode == Opcode::mul ? made_positive(b, op) : through_branch(b, op);
      Value* product = b.binary(Opcode::mul, found.tile, found.scale);
      scaled_[product] = found;
      b.replace(op, product);
    });
    simplify(function);
  }

private:
  static Value* number(Builder& b, double x) { return b.constant(f32, ir::from_double(x, f32)); }

  static Scaled made_positive(Builder& b, const Op& product) {
    const int side = product.operands[0]->type.is_scalar();
    Value *tile = product.operands[side], *scale = product.operands[1 - side];
    Value* is_unfit = b.with_number(Opcode::bit_xor, b.binary(Opcode::lt, number(b, 0), scale), 1);
    const Op& branch = b.if_then(is_unfit, tile, [&](Builder& then) {
      return Values{then.binary(Opcode::mul, tile, scale)};
    });
    return {branch.result(), b.select(is_unfit, number(b, 1), scale)};
  }

  Scaled through_branch(Builder& b, const Op& branch) {
    Value* before = branch.regions[1]->yields[0];
    const Scaled given = scaled_.lookup(before);
    const Op& changed = b.if_then(branch.control(), given.tile, [&](Builder& then) {
      ir::ValueMap map;
      map[before] = then.binary(Opcode::mul, given.tile, given.scale);
      for (const Op* op : branch.body().ops) then.clone(*op, map);
      return Values{ir::mapped(map, branch.body().yields[0])};
    });
    return {changed.result(), b.select(branch.control(), number(b, 1), given.scale)};
  }

  /// factor * scale, if the factor is shared by many elements.
  static Value* joined(Builder& b, Value* factor, Value* scale) {
    if (factor->type.is_scalar()) return b.binary(Opcode::mul, factor, scale);
    const Op* spread = factor->defined_by(Opcode::broadcast);
    return spread
               ? b.broadcast(b.binary(Opcode::mul, spread->operands[0], scale), factor->type.shape)
               : nullptr;
  }

  void fold_into(Rewriter& b, Op& op) {
    // What a branch does with the scores is copied whole.
    const auto found = op.operands.empty() ? scaled_.end() : scaled_.find(op.operands[0]);
    if (found == scaled_.end() || op.parent != found->first->block()) return;
    const auto [tile, scale] = found->second;
    if (takes_maximum(op)) {
      ir::ValueMap map;
      map[op.operands[0]] = tile;
      b.replace(op, b.binary(Opcode::mul, b.clone(op, map).result(), scale));
    } else if (is_plain(op, Opcode::sub)) {
      b.replace(op, b.elementwise(Opcode::fma,
                                  {tile, scale, b.elementwise(Opcode::neg, op.operands[1])}));
    } else if (is_plain(op, Opcode::fma)) {
      if (Value* factor = joined(b, op.operands[1], scale))
        b.replace(op, b.elementwise(Opcode::fma, {tile, factor, op.operands[2]}));
    }
  }

  DenseSet<const Op*> on_the_way_;
  DenseMap<const Value*, Scaled> scaled_;
};

} // namespace

void fold_scales(Function& function) { const Folder folder(function); }

} // namespace tilejit::codegen
