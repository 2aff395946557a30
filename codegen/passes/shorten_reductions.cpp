// Two kinds of reduction need fewer instructions than folding every element takes.
#include "analysis/associative.h"
#include "analysis/products.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

/// `extract` folds a tile that is 0 but where its position equals a number, and so do users. Only
/// one lane then has anything to give. Returns its bits among those that `reduce` folds.
std::optional<uint32_t> only_lane(const Op& reduce) {
  const Value* tile = reduce.operands[0];
  const Op* select = tile->defined_by(Opcode::select);
  if (!select || select->operands[2]->constant() != 0 || select->operands[0]->type.is_scalar())
    return std::nullopt;
  const Rearranged test = look_through_rearranges(select->operands[0]);
  const Op* equals = test.source->defined_by(Opcode::eq);
  const Op* iota = equals ? equals->operands[0]->defined_by(Opcode::iota) : nullptr;
  const std::optional<ir::Bits> position = iota ? equals->operands[1]->constant() : std::nullopt;
  if (!position || !llvm::is_contained(ArrayRef<DType>({i32, i64}), iota->result()->type.dtype))
    return std::nullopt;

  const Dims& weights = iota->get<ir::Weights>().of_bit;
  int64_t seen = 0;
  for (const int64_t weight : weights) {
    if (weight && (!is_power_of_two(weight) || weight > INT32_MAX || seen & weight))
      return std::nullopt;
    seen |= weight;
  }
  const LinearMap lanes = layout_of(tile).lanes();
  uint32_t lane = 0;
  for (int i = 0; i < lanes.bits(); ++i) {
    if (!(lanes.images[i] & reduce.get<ir::IndexBits>().mask)) continue;
    const uint32_t index_bit = test.to_source(lanes.images[i]);
    if (!std::has_single_bit(index_bit) || !weights[log2_of(index_bit)]) return std::nullopt;
    if (*position & weights[log2_of(index_bit)]) lane |= bit(i);
  }
  return lane;
}

} // namespace

void shorten_reductions(Function& function, bool may_fuse) {
  const Uses uses(function);
  const Op* previous = nullptr;
  ir::walk(*function.body, [&](Op& op) {
    const Op* before = std::exchange(previous, &op);
    const std::optional<Combiner> combiner =
        op.opcode == Opcode::reduce ? Combiner::of(op) : std::nullopt;
    const bool adds = combiner == Combiner{Opcode::add};
    if (!adds && combiner != Combiner{Opcode::bit_or}) return;
    const Value* tile = op.operands[0];
    const uint32_t lanes = layout_of(tile).lanes().inputs_reaching(op.get<ir::IndexBits>().mask);
    if (const auto lane = std::popcount(lanes) > 1 ? only_lane(op) : std::nullopt)
      op.annotations.set(OnlyLane{*lane});
    // Just before it, so that the factors are still in their registers.
    if (may_fuse && adds && ir::is_float(tile->type.dtype) && tile->def == before &&
        before->opcode == Opcode::mul && before->mode() == ir::MathMode{} && uses.is_single(tile))
      op.annotations.set(FusesProduct{});
  });
}

} // namespace tilejit::codegen
