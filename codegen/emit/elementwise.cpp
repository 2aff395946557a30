#include "emit/emitter.h"

#include <fmt/ranges.h>

#include <cmath>

namespace tilejit::codegen {
namespace {

std::string call(const std::string& function, ArrayRef<std::string> operands) {
  return fmt::format("{}({})", function, fmt::join(operands, ", "));
}

const char* infix_operator(Opcode opcode, DType dtype) {
  const bool is_exact = ir::is_float(dtype) || dtype == u32 || dtype == u64;
  switch (opcode) {
  case Opcode::add: return is_exact ? "+" : nullptr;
  case Opcode::sub: return is_exact ? "-" : nullptr;
  case Opcode::mul: return is_exact ? "*" : nullptr;
  case Opcode::div: return ir::is_float(dtype) ? "/" : nullptr;
  case Opcode::bit_and: return "&";
  case Opcode::bit_or: return "|";
  case Opcode::bit_xor: return "^";
  case Opcode::eq: return "==";
  case Opcode::ne: return "!=";
  case Opcode::lt: return "<";
  case Opcode::le: return "<=";
  default: return nullptr;
  }
}

std::string directed_text(Opcode opcode, DType dtype, ArrayRef<std::string> x, Rounding rounding) {
  static constexpr const char* suffixes[] = {"rn", "rz", "rd", "ru"};
  const std::string name = opcode == Opcode::fma
                               ? (dtype == f32 ? "fmaf" : "fma")
                               : (dtype == f32 ? "f" : "d") + std::string(ir::name_of(opcode));
  return call(fmt::format("__{}_{}", name, suffixes[static_cast<int>(rounding)]), x);
}

std::string float_function_text(Opcode opcode, DType dtype, ArrayRef<std::string> x,
                                bool propagate_nan) {
  if (opcode == Opcode::neg) return fmt::format("(-({}))", x[0]);
  const bool is_prefixed = opcode == Opcode::min || opcode == Opcode::max || opcode == Opcode::abs;
  const std::string name =
      opcode == Opcode::rem ? "fmod" : (is_prefixed ? "f" : "") + std::string(ir::name_of(opcode));
  const std::string result = call(dtype == f32 ? name + "f" : name, x);
  return propagate_nan ? call("unless_nan", {result, x[0], x[1]}) : result;
}

std::string foreign_call(Emitter& out, const detail::ForeignFunction& function,
                         ArrayRef<std::string> x) {
  const std::string name = out.fresh("function");
  SmallVector<std::string> parameters;
  for (const DType dtype : function.parameters)
    parameters.push_back(
        fmt::format("{}{} x{}", dtype == bool_ ? "" : "tj::", dtype, parameters.size()));
  out.foreign_functions += fmt::format("DEV {}{} {} {{\n{}\n}}\n",
                                       function.result == bool_ ? "" : "tj::", function.result,
                                       call(name, parameters), function.body);
  return call(name, x);
}

std::string expression(Emitter& out, const Op& op) {
  SmallVector<std::string> x;
  for (const Value* operand : op.operands) x.push_back(out.element(operand));
  const DType from = op.operands[0]->type.dtype, to = op.result()->type.dtype;
  switch (op.opcode) {
  case Opcode::cast: return cast_text(x[0], from, to);
  case Opcode::bitcast: return call(fmt::format("bitcast<{}>", to), x);
  case Opcode::select: return fmt::format("({} ? {} : {})", x[0], x[1], x[2]);
  case Opcode::call: return foreign_call(out, *op.get<ir::ForeignFunction>(), x);
  default: return arithmetic_text(op.opcode, from, x, op.mode());
  }
}

bool is_exact_division(const Op& op) {
  return op.opcode == Opcode::div && op.result()->type.dtype == f32 &&
         op.result()->type.is_distributed() && op.mode() == ir::MathMode{};
}

/// The header of a loop over the live registers of a tile.
std::string each_live(const Emitter& out, const Value* tile) {
  return out.loop(registers_of(tile)) + " " + Emitter::if_live(tile->type, layout_of(tile));
}

/// Takes each reciprocal once, and branches once on whether that is safe.
void emit_shared_division(Emitter& out, const Op& op) {
  const std::string a = out.element(op.operands[0]), b = out.element(op.operands[1]),
                    loop = each_live(out, op.result()), safe = out.fresh("safe"),
                    result = out.declare(op.result());
  const bool is_narrowed = llvm::all_of(out.uses.of(op.result()), [](const Uses::Use& use) {
    return use.op->opcode == Opcode::cast && use.op->mode() == ir::MathMode{} &&
           llvm::is_contained(ArrayRef<DType>({f16, f8e4m3, f8e5m2}), use.op->result()->type.dtype);
  });
  out.line("bool {} = true;", safe);
  out.line("{}{} &= suits_{}quotient({}, {});", loop, safe, is_narrowed ? "narrow_" : "", a, b);
  out.line("if ({}) {{ {}{}[r] = quotient({}, {}); }}", safe, loop, result, a, b);
  out.line("else {{ {}{}[r] = {} / {}; }}", loop, result, a, b);
}

/// Branches once for several divisions, whose operands must last until then. The assembler moves
/// nothing across a branch, so each group works out its own divisors, and no tile of them is held.
void emit_grouped_division(Emitter& out, const Op& op) {
  const int count = registers_of(op.result()), group = std::min(count, 8);
  const std::string a = out.element(op.operands[0]), b = out.element(op.operands[1]),
                    result = out.declare(op.result());
  const std::string loop = fmt::format("UNROLL for (int r = first; r < first + {}; ++r) {}", group,
                                       Emitter::if_live(op.result()->type, layout_of(op.result())));
  out.block(out.loop(count, group, "first"), [&] {
    out.line("f32 divisor[{}];", group);
    out.line("{}divisor[r - first] = {};", loop, b);
    out.line("bool safe = true;");
    out.line("{}{}[r] = unchecked_quotient({}, divisor[r - first], safe);", loop, result, a);
    out.line("if (safe) continue;");
    out.line("safe = true;");
    out.line("{0}{1}[r] = rechecked_quotient({2}, divisor[r - first], {1}[r], safe);", loop, result,
             a);
    out.line("if (!safe) {{ {}{}[r] = {} / divisor[r - first]; }}", loop, result, a);
  });
}

/// Returns false if a plain `/` does as well.
bool emit_exact_division(Emitter& out, const Op& op) {
  constexpr int fewest_bits = 2;
  const int count = registers_of(op.result());
  const std::optional<LinearMap>& divisors = out.held(op.operands[1]).registers;
  const std::optional<ir::Bits> constant = op.operands[1]->constant();
  const bool is_a_product = constant && *constant << 41 == 0; // by a power of two
  if (log2_of(count) < fewest_bits || count > out.team->most_unrolled || is_a_product) return false;
  const Op* source = op.operands[1]->def;
  const bool is_shared = divisors ? llvm::count(divisors->images, 0U) >= fewest_bits
                                  : !source || source->kind() != OpKind::elementwise;
  (is_shared ? emit_shared_division : emit_grouped_division)(out, op);
  return true;
}

void emit_skippable_mul(Emitter& out, const Op& op) {
  const std::string tile = out.element(op.operands[0]), factor = out.element(op.operands[1]),
                    loop = each_live(out, op.result()), scales = out.fresh("scales"),
                    result = out.declare(op.result());
  out.line("bool {} = false;", scales);
  out.line("{}{} |= {} != 1;", loop, scales, factor);
  out.line("{}{}[r] = {};", loop, result, tile);
  out.line("if (__any_sync(~0u, {})) {{ {}{}[r] *= {}; }}", scales, loop, result, factor);
}

/// A step of one of the user's statements is written inside the next, as the user wrote it.
bool goes_inside_user(const Emitter& out, const Op& op, const std::string& text) {
  constexpr size_t longest = 60;
  if (!out.uses.is_single(op.result()) || text.size() > longest) return false;
  const Op& user = *out.uses.of(op.result()).front().op;
  return user.kind() == OpKind::elementwise && user.opcode != Opcode::assume_div_by &&
         user.parent == op.parent && user.at.line == op.at.line && !user.mode().propagate_nan &&
         (!is_exact_division(user) || user.operands[1] == op.result()) && !is_on_pairs(user) &&
         user.result()->type.shape == op.result()->type.shape;
}

void define(Emitter& out, const Value* value, const std::string& text) {
  const int count = registers_of(value);
  if (count > 1)
    return out.hold(
        value, {out.array(value->type.dtype, count, text), LinearMap::identity(log2_of(count))});
  const std::string name = out.fresh();
  out.line("const {} {} = {};", value->type.dtype, name, text);
  out.hold(value, {name});
}

} // namespace

std::string literal(ir::Bits bits, DType dtype) {
  if (ir::is_narrow_float(dtype)) return fmt::format("{}{{{:#x}}}", dtype, bits);
  std::string text = ir::number_text(bits, dtype);
  if (ir::is_float(dtype)) {
    const double value = ir::to_double(bits, dtype);
    const bool is_plain =
        value == 0 || (dtype == f32 ? std::isnormal(float(value)) : std::isnormal(value));
    if (!is_plain) return fmt::format("from_bits<{}>({:#x})", dtype, bits);
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    return dtype == f32 ? text + "f" : text;
  }
  // The most negative number cannot be written as a negated literal.
  const bool is_lowest = dtype == i64 ? bits == 1ULL << 63 : int64_t(bits) == INT32_MIN;
  if (dtype == bool_ || (dtype == i32 && !is_lowest)) return text;
  if (dtype == u32) return text + "u";
  return fmt::format("{}({})", dtype,
                     is_lowest || dtype == u64 ? fmt::format("{}ull", bits) : text);
}

std::string cast_text(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (ir::is_narrow_float(from)) return cast_text(fmt::format("from_{}({})", from, x), f32, to);
  if (ir::is_narrow_float(to)) {
    // An integer that f32 would round is far beyond the range of f16 and fp8 anyway.
    const bool may_round_twice =
        from == f64 || (ir::is_integer(from) && size_of(from) >= 4 && (to == bf16 || to == tf32));
    return fmt::format("to_{}({})", to,
                       may_round_twice ? call("to_odd", x) : cast_text(x, from, f32));
  }
  const std::string source = from == f64 && to != bool_ ? call("settled", x) : x;
  if (ir::is_float(from) && ir::is_integer(to))
    return fmt::format("to_integer<{}>({})", to, source);
  return fmt::format("{}({})", to, source);
}

std::string arithmetic_text(Opcode opcode, DType dtype, ArrayRef<std::string> x,
                            ir::MathMode mode) {
  if (mode.approx)
    return call(fmt::format("{}_approx<{}>", ir::name_of(opcode), mode.flush_to_zero), x);
  if (std::exchange(mode.flush_to_zero, false)) {
    SmallVector<std::string> flushed;
    for (const std::string& operand : x) flushed.push_back(call("flush", operand));
    return call("flush", arithmetic_text(opcode, dtype, flushed, mode));
  }
  if (mode.rounding != Rounding::nearest) return directed_text(opcode, dtype, x, mode.rounding);
  if (const char* infix = infix_operator(opcode, dtype)) {
    const bool is_promoted = size_of(dtype) < 4 && !ir::is_comparison(opcode);
    return fmt::format("{}({} {} {})", is_promoted ? name_of(dtype) : "", x[0], infix, x[1]);
  }
  if (ir::is_float(dtype)) return float_function_text(opcode, dtype, x, mode.propagate_nan);
  return call(ir::name_of(opcode), x);
}

void emit_elementwise(Emitter& out, const Op& op) {
  if (op.annotations.has<SkipsOnes>()) return emit_skippable_mul(out, op);
  if (is_exact_division(op) && emit_exact_division(out, op)) return;
  const std::string text = expression(out, op);
  if (goes_inside_user(out, op, text)) return out.hold(op.result(), {text});
  define(out, op.result(), text);
}

void emit_map(Emitter& out, const Op& op) {
  const int count = registers_of(op.result());
  const bool is_unrolled = op.annotations.has<Unrolled>();
  // A loop's arrays lie in local memory. These are copies, so the operands can stay in registers.
  SmallVector<std::string> inputs;
  for (const Value* tile : op.operands)
    inputs.push_back(out.held(tile).registers && !is_unrolled
                         ? out.array(tile->type.dtype, count, out.element(tile)) + "[r]"
                         : out.element(tile));
  for (const Value* result : op.results) out.declare(result);
  const auto one_element = [&] {
    // By name, since an op in the body may have an `r` of its own.
    for (auto [element, input] : llvm::zip(op.body().arguments, inputs))
      define(out, element, input);
    out.emit(op.body());
    for (auto [result, element] : llvm::zip(op.results, op.body().yields))
      out.line("{} = {};", out.element(result), out.scalar(element));
  };
  if (is_unrolled) return out.block(out.loop(count), one_element);
  out.line("LOOP for (int group = 0; group < {}; group = opaque(group + 1))",
           count / mapped_at_once);
  out.block(out.loop(mapped_at_once, 1, "e"), [&] {
    out.line("const int r = group * {} + e;", mapped_at_once);
    one_element();
  });
}

void emit_pick(Emitter& out, const Op& op) {
  const Picks& picks = op.annotations.get<Picks>();
  SmallVector<std::string> elements;
  for (auto [operand, r] : llvm::zip(picks.operands, picks.registers))
    elements.push_back(out.element(op.operands[operand], r));
  const std::string name = out.fresh();
  out.line("{} {}[] = {{{}}};", op.result()->type.dtype, name, fmt::join(elements, ", "));
  out.hold(op.result(), {name, LinearMap::identity(log2_of(count_of(elements)))});
}

void emit_iota(Emitter& out, const Op& op) {
  const Layout layout = layout_of(op.result());
  const auto part = [&](const LinearMap& map, StringRef variable) {
    return weighted_text(map.weighted(op.get<ir::Weights>().of_bit), variable);
  };
  define(out, op.result(), joined({part(layout.threads, "tid"), part(layout.registers, "r")}));
}

} // namespace tilejit::codegen
