// `argmin` is traced as a second pass over the tile, and users write the same by hand. Here one
// reduction finds the extreme and its position, so the tile is not held, and warps meet once:
//
//     m = min(x)
//     i = min(where(x == m, positions, none))    =>    m, i = reduce(x, positions)
#include "analysis/associative.h"
#include "analysis/products.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

uint32_t folded_by(const Op& reduce) { return reduce.get<ir::IndexBits>().mask; }

bool counts_folded_axes(const Value* positions, uint32_t folded) {
  const Rearranged found = look_through_rearranges(positions);
  const Op* iota = found.source->defined_by(Opcode::iota);
  return iota && found.to_source.weighted(iota->get<ir::Weights>().of_bit) ==
                     ir::row_major_weights(positions->type, folded).of_bit;
}

/// The minimum or maximum of `x` whose result `spread` gives to each element of its row, or null.
const Op* extreme_in(const Value* spread, const Value* x, uint32_t folded) {
  const Rearranged found = look_through_rearranges(spread);
  const Op* reduce = found.source->defined_by(Opcode::reduce);
  const std::optional<Combiner> combiner = reduce ? Combiner::of(*reduce) : std::nullopt;
  if (!combiner || (combiner->opcode != Opcode::min && combiner->opcode != Opcode::max) ||
      reduce->body().ops[0]->mode() != combiner->mode || reduce->operands[0] != x ||
      folded_by(*reduce) != folded)
    return nullptr;
  return found.spreads_along(folded) ? reduce : nullptr;
}

struct SecondPass {
  const Op* extreme;
  Value* none;
  bool takes_nan; ///< whether the test is `x == m || x != x`

  static std::optional<SecondPass> of(const Op& op) {
    if (op.opcode != Opcode::reduce || Combiner::of(op) != Combiner{Opcode::min} ||
        op.result()->type.dtype != i32)
      return std::nullopt;
    const Op* select = op.operands[0]->defined_by(Opcode::select);
    const std::optional<ir::Bits> none = select ? select->operands[2]->constant() : std::nullopt;
    if (!none || !counts_folded_axes(select->operands[1], folded_by(op)) ||
        static_cast<int32_t>(*none) <
            op.operands[0]->type.live_size() / op.result()->type.live_size())
      return std::nullopt;

    const Op *either = select->operands[0]->defined_by(Opcode::bit_or),
             *is_nan = either ? either->operands[1]->defined_by(Opcode::ne) : nullptr,
             *equals = (is_nan ? either : select)->operands[0]->defined_by(Opcode::eq);
    for (int side = 0; equals && side < 2; ++side) {
      const Value* x = equals->operands[side];
      const Op* extreme = extreme_in(equals->operands[!side], x, folded_by(op));
      if (!extreme || extreme->parent != op.parent || x->type.shape != select->result()->type.shape)
        continue;
      if (!is_nan ||
          (llvm::count(is_nan->operands, x) == 2 && Combiner::of(*extreme)->mode.propagate_nan))
        return SecondPass{extreme, select->operands[2], is_nan != nullptr};
    }
    return std::nullopt;
  }
};

/// Where the extreme is NaN, the position is that of the first NaN only if NaN propagates.
Op& with_position(Builder& b, const Op& extreme) {
  Value* x = extreme.operands[0];
  const Type& type = extreme.result()->type;
  const ir::Weights weights = ir::row_major_weights(x->type, folded_by(extreme));
  Value* positions = b.value(Opcode::iota, x->type.with(i32), {}, weights);
  Op& both = b.create(Opcode::reduce, {type, type.with(i32)}, {x, positions}, extreme.attribute);
  both.annotations.set(FindsPosition{weights.of_bit});

  Builder inside = b.in(*b.function.new_block(&both));
  for (const DType dtype : {type.dtype, i32, type.dtype, i32})
    b.function.add_argument(inside.block, {dtype});
  const Values& sides = inside.block.arguments;
  const Combiner combiner = *Combiner::of(extreme);
  Value* best = inside.elementwise(combiner.opcode, {sides[0], sides[2]}, combiner.mode);
  const auto wins = [&](Value* value) {
    Value* equals = inside.binary(Opcode::eq, value, best);
    if (!combiner.mode.propagate_nan) return equals;
    return inside.binary(Opcode::bit_or, equals, inside.binary(Opcode::ne, value, value));
  };
  Value* earlier = inside.binary(Opcode::min, sides[1], sides[3]);
  Value* if_first_wins = inside.select(wins(sides[2]), earlier, sides[1]);
  inside.block.yields = {best, inside.select(wins(sides[0]), if_first_wins, sides[3])};
  return both;
}

} // namespace

void fuse_positions(Function& function) {
  DenseMap<const Op*, SecondPass> second_passes;
  DenseMap<const Op*, const Op*> fused;
  ir::walk(*function.body, [&](const Op& op) {
    if (const std::optional<SecondPass> pass = SecondPass::of(op))
      second_passes[&op] = *pass, fused[pass->extreme] = nullptr;
  });
  if (fused.empty()) return;
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    if (fused.count(&op)) {
      fused[&op] = &with_position(b, op);
      return b.replace(op, fused[&op]->results[0]);
    }
    if (!second_passes.count(&op)) return;
    const SecondPass& pass = second_passes[&op];
    Value *best = fused[pass.extreme]->results[0], *position = fused[pass.extreme]->results[1];
    if (ir::is_float(best->type.dtype) && !pass.takes_nan)
      position = b.select(b.binary(Opcode::eq, best, best), position, pass.none);
    b.replace(op, b.reshape(position, op.result()->type.shape));
  });
  drop_dead(function);
}

} // namespace tilejit::codegen
