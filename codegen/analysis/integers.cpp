#include "analysis/integers.h"

#include "analysis/uses.h"

namespace tilejit::codegen {
namespace {

std::optional<int64_t> slope_within(const Value* value,
                                    function_ref<bool(const Value*)> is_variable,
                                    function_ref<bool(const Value*)> is_fixed, int depth) {
  if (is_variable(value)) return 1;
  const Op* op = value->def;
  if (!op || op->operands.empty() || (is_fixed && is_fixed(value))) return 0;
  if (depth == 0 || !op->is_pure() || !op->regions.empty()) return std::nullopt;
  SmallVector<int64_t, 3> slopes;
  for (const Value* operand : op->operands) {
    const std::optional<int64_t> known = slope_within(operand, is_variable, is_fixed, depth - 1);
    if (!known || std::abs(*known) > IntegerFacts::max_divisor) return std::nullopt;
    slopes.push_back(*known);
  }
  if (llvm::all_of(slopes, [](int64_t n) { return n == 0; })) return 0;
  switch (op->opcode) {
  case Opcode::add: return slopes[0] + slopes[1];
  case Opcode::sub: return slopes[0] - slopes[1];
  case Opcode::assume_div_by: return slopes[0];
  case Opcode::cast: return value->type.dtype == i64 ? std::optional(slopes[0]) : std::nullopt;
  case Opcode::mul:
    if (const auto factor = op->operands[1]->constant(); factor && *factor <= INT32_MAX)
      return slopes[0] * static_cast<int64_t>(*factor);
    return std::nullopt;
  default: return std::nullopt;
  }
}

} // namespace

IntegerFacts::IntegerFacts(const Function& function) {
  // Carried values start out with the facts of their initial values, and lose them until nothing
  // changes.
  for (bool changed = true; std::exchange(changed, false);)
    ir::walk(*function.body, [&](const Op& op) {
      if (op.kind() != OpKind::control) {
        if (op.results.size() != 1) return;
        const int64_t found = result_divisor(op);
        changed |= std::exchange(divisors_[op.result()], found) != found;
        varying_[op.result()] = result_varying(op);
        return;
      }
      for_each_carried(op, [&](ArrayRef<Value*> variable) {
        const size_t defined = op.is_loop() ? 2 : 1;
        int64_t common = max_divisor;
        uint32_t bits = varying_.lookup(variable[0]);
        for (const Value* source : variable.drop_front(defined)) {
          if (source->def && source->def->is_inside(op) && source->def->results.size() == 1 &&
              !divisors_.count(source))
            continue;
          common = std::min(common, divisor(source));
          bits |= varying(source);
        }
        for (const Value* value : variable.take_front(defined)) {
          changed |= std::exchange(divisors_[value], common) != common;
          changed |= std::exchange(varying_[value], bits) != bits;
        }
      });
    });
}

int64_t IntegerFacts::divisor(const Value* value) const {
  const int64_t least = value->type.kind == Type::Kind::pointer ? size_of(value->type.dtype) : 1;
  return std::max(divisors_.lookup(value), least);
}

uint32_t IntegerFacts::varying(const Value* value) const {
  const auto found = varying_.find(value);
  return found == varying_.end() ? low_bits(value->type.bits()) : found->second;
}

int64_t IntegerFacts::result_divisor(const Op& op) const {
  const Type& type = op.result()->type;
  if (!ir::is_integer(type.dtype) && type.kind != Type::Kind::pointer) return 1;
  const auto of = [&](int operand) { return divisor(op.operands[operand]); };
  const auto constant = [&] { return op.operands[1]->constant().value_or(~ir::Bits{0}); };
  int64_t found = 1;
  switch (op.opcode) {
  case Opcode::constant:
    return power_of_two_in(static_cast<int64_t>(op.get<ir::Literal>().bits), max_divisor);
  case Opcode::iota:
    found = max_divisor;
    for (const int64_t weight : op.get<ir::Weights>().of_bit)
      found = power_of_two_in(weight, found);
    break;
  case Opcode::assume_div_by:
    found = std::max(of(0), power_of_two_in(op.get<ir::Divisor>().value, max_divisor));
    break;
  case Opcode::offset_pointer: found = std::min(of(0), of(1) * size_of(type.dtype)); break;
  case Opcode::select: found = std::min(of(1), of(2)); break;
  case Opcode::mul: found = of(0) * of(1); break;
  case Opcode::bit_and: found = std::max(of(0), of(1)); break;
  case Opcode::shl: found = constant() < 30 ? of(0) << constant() : of(0); break;
  case Opcode::shr: found = constant() < 30 ? of(0) >> constant() : 1; break;
  case Opcode::div:
  case Opcode::floordiv:
  case Opcode::cdiv:
    if (is_power_of_two(static_cast<int64_t>(constant())))
      found = of(0) >> log2_of(int64_t(constant()));
    break;
  case Opcode::add:
  case Opcode::sub:
  case Opcode::rem:
  case Opcode::mod:
  case Opcode::min:
  case Opcode::max:
  case Opcode::bit_or:
  case Opcode::bit_xor: found = std::min(of(0), of(1)); break;
  case Opcode::cast:
  case Opcode::neg:
  case Opcode::abs:
  case Opcode::reshape:
  case Opcode::permute:
  case Opcode::broadcast:
  case Opcode::convert_layout: found = of(0); break;
  default: break;
  }
  return std::clamp<int64_t>(found, 1, max_divisor);
}

uint32_t IntegerFacts::result_varying(const Op& op) const {
  if (!op.result()->type.is_distributed()) return 0;
  const int bits = op.result()->type.bits();
  uint32_t mask = 0;
  if (op.opcode == Opcode::iota) {
    for (int i = 0; i < bits; ++i) mask |= op.get<ir::Weights>().of_bit[i] ? bit(i) : 0;
  } else if (op.kind() == OpKind::elementwise || op.opcode == Opcode::convert_layout) {
    for (const Value* operand : op.operands) mask |= varying(operand);
  } else if (op.kind() == OpKind::rearrange) {
    const SmallVector<int> sources = ir::source_bits(op);
    for (int i = 0; i < bits; ++i)
      if (sources[i] >= 0 && varying(op.operands[0]) & bit(sources[i])) mask |= bit(i);
  } else {
    mask = low_bits(bits);
  }
  return mask;
}

std::optional<Bounds> bounds_of(const Value* value, int depth) {
  const DType dtype = value->type.dtype;
  if (!ir::is_integer(dtype)) return std::nullopt;
  constexpr int most_bits = 24;
  const int bits = std::min(8 * size_of(dtype), most_bits);
  const int64_t lowest = ir::is_signed(dtype) ? -(int64_t{1} << (bits - 1)) : 0;
  const Bounds whole{lowest, lowest + (int64_t{1} << bits) - 1};

  std::optional<Bounds> found;
  if (const auto constant = value->constant()) found = {int64_t(*constant), int64_t(*constant)};
  if (const Op* op = value->def; op && depth > 0 && !op->operands.empty()) {
    const auto of = [&](int operand) { return bounds_of(op->operands[operand], depth - 1); };
    if (op->kind() == OpKind::rearrange || op->opcode == Opcode::cast) found = of(0);
    if (op->opcode == Opcode::bit_and)
      if (const auto mask = of(1); mask && mask->least >= 0) found = {0, mask->greatest};
    if (op->opcode == Opcode::mul)
      if (const auto x = of(0), y = x ? of(1) : std::nullopt; y && x->least >= 0 && y->least >= 0)
        found = {x->least * y->least, x->greatest * y->greatest};
    if (op->opcode == Opcode::add || op->opcode == Opcode::sub || op->opcode == Opcode::shr) {
      const auto x = of(0), y = x ? of(1) : std::nullopt;
      if (y && op->opcode == Opcode::add) found = {x->least + y->least, x->greatest + y->greatest};
      if (y && op->opcode == Opcode::sub) found = {x->least - y->greatest, x->greatest - y->least};
      if (y && op->opcode == Opcode::shr && y->least == y->greatest && y->least >= 0 &&
          y->least < bits)
        found = {x->least >> y->least, x->greatest >> y->least};
    }
  }
  // What would wrap tells nothing.
  if (found && found->least >= whole.least && found->greatest <= whole.greatest) return found;
  return bits < most_bits ? std::optional(whole) : std::nullopt;
}

std::optional<Bounds> bounds_of_iota(const Op& op) {
  const Type& type = op.result()->type;
  Bounds bounds = {0, 0};
  for (int axis = 0; axis < type.rank(); ++axis) {
    int64_t low = 0, high = 0;
    for (int64_t place = 0; place < type.shape[axis]; ++place) {
      int64_t sum = 0;
      for (int i = 0; place >> i; ++i) {
        const int64_t weight = op.get<ir::Weights>().of_bit[type.first_bit(axis) + i];
        if (std::abs(weight) > IntegerFacts::max_divisor) return std::nullopt;
        sum += (place >> i & 1) * weight;
      }
      low = std::min(low, sum), high = std::max(high, sum);
    }
    bounds.least += low, bounds.greatest += high;
  }
  return bounds;
}

bool keeps_elements(const Op& op) {
  return op.kind() == OpKind::rearrange &&
         (op.opcode != Opcode::reshape ||
          op.result()->type.live_size() == op.operands[0]->type.live_size());
}

Value* unscaled(Value* index) {
  const Op* op = index->defined_by(Opcode::mul);
  return op && op->operands[1]->constant() ? op->operands[0] : index;
}

bool is_long_division(const Op& op) {
  using enum Opcode;
  return llvm::is_contained(ArrayRef<Opcode>({div, rem, floordiv, mod, cdiv}), op.opcode) &&
         !op.operands[1]->constant();
}

std::optional<int> trend(const Value* value, function_ref<bool(const Value*)> is_variable,
                         int depth) {
  using enum Opcode;
  if (is_variable(value)) return 1;
  const Op* op = value->def;
  if (!op || op->kind() != OpKind::elementwise) return 0;
  if (depth == 0) return std::nullopt;
  int found = 0;
  for (int i = op->opcode == select; i < count_of(op->operands); ++i) {
    const std::optional<int> own = trend(op->operands[i], is_variable, depth - 1);
    if (own == 0) continue;
    const bool divides = op->opcode == div || op->opcode == floordiv || op->opcode == cdiv ||
                         op->opcode == shr,
               follows = llvm::is_contained(
                   ArrayRef<Opcode>({add, sub, mul, min, max, select, cast, assume_div_by}),
                   op->opcode);
    if (!own || !(follows || (divides && i == 0))) return std::nullopt;
    const int effect = op->opcode == sub && i == 1 ? -*own : *own;
    if (found == -effect) return std::nullopt;
    found = effect;
  }
  return found;
}

std::optional<int64_t> slope(const Value* value, function_ref<bool(const Value*)> is_variable,
                             function_ref<bool(const Value*)> is_fixed) {
  return slope_within(value, is_variable, is_fixed, 8);
}

} // namespace tilejit::codegen
