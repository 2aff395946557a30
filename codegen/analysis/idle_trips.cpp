#include "analysis/idle_trips.h"

#include "analysis/associative.h"
#include "ir/evaluate.h"

#include <cmath>

namespace tilejit::codegen {
namespace {

/// What holds for each element of a value, in one case of the carried values.
struct Known {
  std::optional<double> number = {};
  int carried = -1; ///< the carried value that it equals
  bool is_finite = false, is_positive = false;
  const Op* load = nullptr; ///< the load that it is, but for casts and the order of elements
  /// Elements that differ in these leading index bits may be in different cases.
  int case_bits = 0;

  static Known exactly(double x) {
    return {.number = x, .is_finite = std::isfinite(x), .is_positive = std::isfinite(x) && x > 0};
  }
  bool is_nothing() const { return !number && carried < 0 && !is_finite && !load; }
  bool is_nan() const { return number && std::isnan(*number); }
  bool equals(const Known& other) const {
    if (!number || !other.number) return carried >= 0 && carried == other.carried;
    return is_nan()
               ? other.is_nan()
               : number == other.number && std::signbit(*number) == std::signbit(*other.number);
  }
};

using State = SmallVector<Known, 4>;

Known known_number(ir::Bits bits, DType dtype) {
  const double x = ir::to_double(ir::convert(bits, dtype, f64), f64);
  return ir::is_float(dtype) || std::abs(x) < 0x1p53 ? Known::exactly(x) : Known();
}

Known either(const Known& x, const Known& y) {
  if (x.equals(y)) return x;
  return {.is_finite = x.is_finite && y.is_finite, .is_positive = x.is_positive && y.is_positive};
}

/// Runs one trip on what is known.
class TripEvaluator {
public:
  TripEvaluator(const Op& loop, ArrayRef<std::pair<const Op*, bool>> settled, bool fast_math)
      : body_(loop.body()), settled_(settled.begin(), settled.end()), fast_math_(fast_math) {}

  /// Empty if it may have an effect, or leave a value that is neither the old one nor a number.
  std::optional<State> after(const State& before) {
    for (auto [argument, known] : llvm::zip(body_.arguments, before)) known_[argument] = known;
    if (!run(body_)) return std::nullopt;
    State state;
    for (const Value* yield : body_.yields)
      if (const Known x = of(yield); x.number || x.carried == count_of(state))
        state.push_back(x);
      else
        return std::nullopt;
    return state;
  }

  Premises premises;

private:
  Known of(const Value* x) const {
    if (body_.contains(x->block())) return known_.lookup(x);
    while (x->def && x->def->kind() == OpKind::rearrange) x = x->def->operands[0];
    return x->constant() ? known_number(*x->constant(), x->type.dtype) : Known();
  }

  bool run(const Block& block) {
    return llvm::all_of(block.ops, [&](const Op* op) {
      if (op->opcode == Opcode::if_else) return run_branch(*op);
      if (op->kind() == OpKind::effect && !is_masked_off(*op)) return false;
      if (op->is_loop() && ir::contains_op(op->body(), [](const Op& inner) {
            return inner.kind() == OpKind::effect;
          }))
        return false;
      if (op->results.size() == 1) known_[op->result()] = evaluate(*op);
      return true;
    });
  }

  bool run_branch(const Op& branch) {
    const Known condition = of(branch.control());
    const Block *first = branch.regions[condition.number == 0],
                *second = branch.regions[condition.number != 1];
    if (!run(*first) || (second != first && !run(*second))) return false;
    for (auto [result, x, y] : llvm::zip(branch.results, first->yields, second->yields)) {
      Known known = either(of(x), of(y));
      known.case_bits = std::max(of(x).case_bits, of(y).case_bits);
      known_[result] = known;
    }
    return true;
  }

  bool is_masked_off(const Op& op) const {
    return MemoryOp::matches(op) && MemoryOp(op).mask() && of(MemoryOp(op).mask()).number == 0;
  }

  Known evaluate(const Op& op) {
    if (const auto found = settled_.find(&op); found != settled_.end())
      return Known::exactly(found->second);
    int case_bits = 0;
    for (const Value* operand : op.operands) case_bits = std::max(case_bits, of(operand).case_bits);
    Known known = keeps_apart(op, case_bits) ? result_of(op) : Known();
    known.case_bits = known.is_nothing() ? 0 : case_bits;
    return known;
  }

  /// Whether elements that may be in different cases stay where they are, and do not meet.
  bool keeps_apart(const Op& op, int case_bits) const {
    if (case_bits == 0) return true;
    const Type& first = op.operands[0]->type;
    if (op.opcode == Opcode::reduce)
      return op.get<ir::IndexBits>().mask <= low_bits(first.bits() - case_bits);
    if (op.opcode == Opcode::mma)
      return of(op.operands[1]).case_bits == 0 &&
             of(op.operands[0]).case_bits <= first.bits() - log2_of(padded(first.shape.back()));
    if (op.kind() != OpKind::rearrange) return true;
    const SmallVector<int> sources = ir::source_bits(op);
    return llvm::all_of(llvm::seq(0, case_bits),
                        [&](int i) { return sources.rbegin()[i] == first.bits() - 1 - i; });
  }

  Known result_of(const Op& op) {
    using enum Opcode;
    const DType dtype = op.result()->type.dtype;
    if (op.opcode == constant) return known_number(*op.result()->constant(), dtype);
    if (op.opcode == tile_load)
      return is_masked_off(op) ? known_number(MemoryOp(op).padding(), dtype)
                               : Known{.load = MemoryOp(op).padding() == 0 ? &op : nullptr};
    if (op.operands.empty()) return {};
    Known x = of(op.operands[0]);
    if (op.kind() == OpKind::rearrange) return x.carried = -1, x;
    switch (op.opcode) {
    case reduce: {
      const std::optional<Combiner> combiner = Combiner::of(op);
      return combiner && folded(combiner->opcode, dtype, {x, x}, combiner->mode).equals(x)
                 ? x
                 : Known();
    }
    case mma: return product(x, of(op.operands[1]), of(op.operands[2]), dtype);
    case select:
      return x.number ? of(op.operands[x.number == 1 ? 1 : 2])
                      : either(of(op.operands[1]), of(op.operands[2]));
    case cast:
      if (!x.number) return {.load = ir::is_float(dtype) && size_of(dtype) > 1 ? x.load : nullptr};
      return known_number(ir::evaluate(op, bits_of(x, op.operands[0]->type.dtype)), dtype);
    case neg: return x.number ? folded(neg, dtype, x, op.mode()) : Known{.is_finite = x.is_finite};
    case exp:
    case exp2:
      // Only these are the same on every device.
      return x.number == 0 || (x.number && !x.is_finite) ? folded(op.opcode, dtype, x, op.mode())
                                                         : Known();
    case fma: {
      const Known sum = of(op.operands[2]),
                  whole = folded(fma, dtype, {x, of(op.operands[1]), sum}, op.mode());
      return whole.number ? whole : binary(op, add, scaled(op), sum);
    }
    case mul: return scaled(op);
    case add:
    case sub:
    case min:
    case max:
    case bit_and:
    case bit_or:
    case bit_xor:
    case eq:
    case ne:
    case lt:
    case le: return binary(op, op.opcode, x, of(op.operands[1]));
    default: return {};
    }
  }

  static ir::Bits bits_of(const Known& x, DType dtype) {
    return ir::convert(ir::from_double(*x.number, f64), f64, dtype);
  }

  static Known folded(Opcode opcode, DType dtype, ArrayRef<Known> operands, ir::MathMode mode) {
    SmallVector<ir::Bits, 2> numbers;
    for (const Known& x : operands) {
      if (!x.number) return {};
      numbers.push_back(bits_of(x, dtype));
    }
    return known_number(ir::evaluate(opcode, dtype, numbers, mode),
                        ir::is_comparison(opcode) ? bool_ : dtype);
  }

  Known product(const Known& a, const Known& b, const Known& sum, DType dtype) {
    if (a.is_nan() || b.is_nan()) return Known::exactly(NAN);
    if (a.number != 0 && b.number != 0) return {};
    const Known& other = a.number == 0 ? b : a;
    if (other.is_finite || !ir::is_float(dtype)) return sum;
    if (!other.load || !ir::is_float(other.load->result()->type.dtype)) return {};
    premises.small.insert(other.load);
    return sum;
  }

  /// The product of an op's first two operands.
  Known scaled(const Op& op) {
    std::array<Known, 2> factors = {of(op.operands[0]), of(op.operands[1])};
    for (const int side : {0, 1}) {
      Value* scale = op.operands[side];
      if (!factors[side].number && factors[1 - side].number && scale->type.is_scalar() &&
          ir::is_float(scale->type.dtype) && !body_.contains(scale->block())) {
        premises.positive.insert(scale);
        factors[side] = {.is_finite = true, .is_positive = true};
      }
    }
    return binary(op, Opcode::mul, factors[0], factors[1]);
  }

  Known binary(const Op& op, Opcode opcode, const Known& x, const Known& y) const {
    using enum Opcode;
    const DType dtype = op.operands[0]->type.dtype;
    if (x.number && y.number) return folded(opcode, dtype, {x, y}, op.mode());
    if (opcode == sub && x.is_finite && x.equals(y)) return Known::exactly(0);
    // The factor is the one that takes `exp` to `exp2`.
    if (!x.number && !y.number)
      return {.is_finite = fast_math_ && opcode == mul && x.is_finite && y.is_finite};

    const Known &fixed = x.number ? x : y, &other = x.number ? y : x;
    const double n = *fixed.number;
    const auto with = [&](double any) {
      return folded(opcode, dtype,
                    {x.number ? x : Known::exactly(any), //
                     y.number ? y : Known::exactly(any)},
                    op.mode());
    };
    const bool is_finite = other.is_finite || !ir::is_float(dtype);
    switch (opcode) {
    case add:
    case sub:
      if (n == 0 && (opcode == add || y.number)) return other;
      return std::isnan(n) || (std::isinf(n) && is_finite) ? with(0) : Known();
    case mul:
      if (n == 1) return other;
      return std::isnan(n) || (n == 0 && is_finite) || (std::isinf(n) && other.is_positive)
                 ? with(1)
                 : Known();
    case min:
    case max: return is_finite && n == (opcode == max ? -INFINITY : INFINITY) ? other : Known();
    case bit_and: return n == 0 ? fixed : dtype == bool_ ? other : Known();
    case bit_or: return n == 0 ? other : dtype == bool_ ? fixed : Known();
    case bit_xor: return {};
    default: return is_finite && !fixed.is_finite ? with(0) : Known();
    }
  }

  const Block& body_;
  const DenseMap<const Op*, bool> settled_;
  bool fast_math_;
  DenseMap<const Value*, Known> known_;
};

} // namespace

std::optional<Premises> idle_after_one(const Op& loop, ArrayRef<std::pair<const Op*, bool>> settled,
                                       bool fast_math) {
  // Statistics are smaller than accumulators.
  constexpr size_t most_split = 4;
  SmallVector<const Value*> split;
  for (const Value* result : loop.results)
    if (ir::is_float(result->type.dtype) && result->type.is_distributed()) split.push_back(result);
  llvm::stable_sort(split, [](auto* x, auto* y) { return x->type.size() < y->type.size(); });
  split.truncate(std::min(split.size(), most_split));

  TripEvaluator trip(loop, settled, fast_math);
  for (uint32_t cases = 0; cases < bit(2 * count_of(split)); ++cases) {
    State before;
    for (const Value* result : loop.results) before.push_back({.carried = result->position()});
    for (int i = 0; i < count_of(split); ++i) {
      Known& known = before[split[i]->position()];
      if (const uint32_t which = cases >> 2 * i & 3)
        known = Known::exactly(which == 1 ? -INFINITY : which == 2 ? INFINITY : NAN);
      else
        known.is_finite = true;
      known.case_bits = split[i]->type.bits();
    }
    const std::optional<State> once = trip.after(before),
                               twice = once ? trip.after(*once) : std::nullopt;
    if (!twice || !std::equal(once->begin(), once->end(), twice->begin(),
                              [](const Known& x, const Known& y) { return x.equals(y); }))
      return std::nullopt;
  }
  return std::move(trip.premises);
}

} // namespace tilejit::codegen
