// A causal mask, or one for the end of a sequence, hides nothing on most trips of a loop. The ends
// of its indices' ranges tell on which, so a few scalars can spare all elements the comparison:
//
//     where(j * 128 + arange(128) < n, s, -inf)      j * 128 + 127 < n ? s : where(...)
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

class Prover {
public:
  explicit Prover(Builder& b) : b_(b) {}

  /// A scalar that is true only if every element of `mask` is `wanted`. Null if there is none.
  Value* is_all(Value* mask, bool wanted) {
    Value* found = holds(mask, wanted, most_depth);
    for (Value* premise : premises_) found = found ? both(found, premise) : nullptr;
    return found;
  }

private:
  static constexpr int most_depth = 8;
  /// Two scalars that are at most `width` apart, though they may have wrapped round.
  struct Range {
    Value *least, *greatest;
    int64_t width;
  };

  Value* both(Value* x, Value* y) { return b_.binary(Opcode::bit_and, x, y); }

  Value* holds(Value* mask, bool wanted, int depth) {
    if (mask->type.is_scalar()) return wanted ? mask : b_.with_number(Opcode::bit_xor, mask, 1);
    const Op* op = mask->def;
    if (!op || depth == 0) return nullptr;
    if (keeps_elements(*op)) return holds(op->operands[0], wanted, depth - 1);
    if (op->opcode == Opcode::bit_xor && op->operands[1]->constant() == 1)
      return holds(op->operands[0], !wanted, depth - 1);
    if (op->opcode == Opcode::bit_and || op->opcode == Opcode::bit_or) {
      Value *x = holds(op->operands[0], wanted, depth - 1),
            *y = holds(op->operands[1], wanted, depth - 1);
      if (wanted == (op->opcode == Opcode::bit_and)) return x && y ? both(x, y) : nullptr;
      return x && y ? b_.binary(Opcode::bit_or, x, y) : x ? x : y;
    }
    if (op->opcode != Opcode::lt && op->opcode != Opcode::le) return nullptr;
    const auto low = unwrapped(op->operands[!wanted], most_depth),
               high = unwrapped(op->operands[wanted], most_depth);
    if (!low || !high) return nullptr;
    return b_.binary(wanted == (op->opcode == Opcode::lt) ? Opcode::lt : Opcode::le, low->greatest,
                     high->least);
  }

  std::optional<Range> unwrapped(Value* x, int depth) {
    const std::optional<Range> found = range_of(x, depth);
    if (!found || found->width > IntegerFacts::max_divisor) return std::nullopt;
    if (found->width) premises_.push_back(b_.binary(Opcode::le, found->least, found->greatest));
    return found;
  }

  std::optional<Range> range_of_iota(const Op& op) {
    const std::optional<Bounds> bounds = bounds_of_iota(op);
    if (!bounds) return std::nullopt;
    const DType dtype = op.result()->type.dtype;
    return Range{b_.integer(dtype, bounds->least), b_.integer(dtype, bounds->greatest),
                 bounds->greatest - bounds->least};
  }

  std::optional<Range> range_of(Value* x, int depth) {
    using enum Opcode;
    const DType dtype = x->type.dtype;
    if (dtype != i32 && dtype != i64) return std::nullopt;
    if (x->type.is_scalar()) return Range{x, x, 0};
    const Op* op = x->def;
    if (!op || depth == 0) return std::nullopt;
    if (op->opcode == iota) return range_of_iota(*op);
    if (keeps_elements(*op)) return range_of(op->operands[0], depth - 1);
    if (op->opcode == cast && dtype == i64) {
      const auto narrow = unwrapped(op->operands[0], depth - 1);
      if (!narrow) return std::nullopt;
      return Range{b_.cast(narrow->least, i64), b_.cast(narrow->greatest, i64), narrow->width};
    }
    if (!llvm::is_contained(ArrayRef<Opcode>({add, sub, min, max}), op->opcode))
      return std::nullopt;
    // Sums may wrap on the way, as long as the end result does not.
    const auto operand = [&](int i) {
      return op->opcode == add || op->opcode == sub ? range_of(op->operands[i], depth - 1)
                                                    : unwrapped(op->operands[i], depth - 1);
    };
    std::optional<Range> left = operand(0), right = left ? operand(1) : std::nullopt;
    if (!right) return std::nullopt;
    if (op->opcode == sub) std::swap(right->least, right->greatest);
    return Range{b_.binary(op->opcode, left->least, right->least),
                 b_.binary(op->opcode, left->greatest, right->greatest),
                 left->width + right->width};
  }

  Builder& b_;
  Values premises_;
};

} // namespace

void guard_masks(Function& function, Remarks& remarks) {
  // Elsewhere memory hides the cost, and a branch would keep loads from being staged together.
  const DenseSet<const Value*> after_products = Uses(function).dependents(
      results_where(*function.body, [](const Op& op) { return op.opcode == Opcode::mma; }));
  if (after_products.empty()) return;
  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    constexpr int64_t worth_a_branch = 1024;
    if (op.opcode != Opcode::select || op.result()->type.size() < worth_a_branch ||
        !op.enclosing_loop() || op.parent->parent->opcode == Opcode::if_else)
      return;
    const bool keeps_first = op.operands[2]->type.is_scalar();
    Value* kept = op.operands[keeps_first ? 1 : 2];
    if (!kept->type.is_distributed() || !after_products.contains(op.result())) return;
    Value* hides_nothing = Prover(b).is_all(op.operands[0], keeps_first);
    if (!hides_nothing) return;
    remarks.add("the mask at {} is applied only on trips where it may hide something",
                location_text(op.at));
    b.replace(op,
              b.if_then(b.with_number(Opcode::bit_xor, hides_nothing, 1), kept, [&](Builder& then) {
                 ir::ValueMap map;
                 return Values{then.clone(op, map).result()};
               }).results);
  });
  simplify(function);
}

} // namespace tilejit::codegen
