#include "ir/printer.h"

#include "ir/memory_op.h"

#include <fmt/ranges.h>

#include <unordered_map>

namespace tilejit::ir {
namespace {

/// Runs of bits, outermost first: "128@0, 64@1" is 128 elements along axis 0 by 64 along axis 1.
/// A run whose neighbours are n elements apart is "8@0*n".
std::string window_text(const Window& window) {
  std::vector<std::string> runs;
  for (int bit = 0; bit < count_of(window.moves);) {
    const auto [axis, distance] = window.moves[bit];
    int64_t count = 1;
    for (;
         bit < count_of(window.moves) && window.moves[bit] == Window::Move{axis, distance * count};
         ++bit)
      count *= 2;
    runs.insert(runs.begin(), distance == 0   ? fmt::format("{}@index", count)
                              : distance == 1 ? fmt::format("{}@{}", count, axis)
                                              : fmt::format("{}@{}*{}", count, axis, distance));
  }
  return fmt::format("tile=[{}] step={}", fmt::join(runs, ", "), shape_text(window.steps));
}

std::string reduced_text(const Op& op) {
  const Type& type = op.operands[0]->type;
  Dims axes;
  const uint32_t mask = op.get<IndexBits>().mask;
  uint32_t whole = 0;
  for (int axis = 0; axis < type.rank(); ++axis)
    if (mask & type.axis_mask(axis)) {
      axes.push_back(axis);
      whole |= type.axis_mask(axis);
    }
  return whole == mask ? "axes=" + shape_text(axes) : fmt::format("bits={:#b}", mask);
}

struct AttributeText {
  const Op& op;

  std::string operator()(std::monostate) const { return ""; }
  std::string operator()(Literal literal) const {
    const std::string text = number_text(literal.bits, op.result()->type.dtype);
    return op.opcode == Opcode::constant ? text : literal.bits ? "padding=" + text : "";
  }
  std::string operator()(Divisor divisor) const { return fmt::format("divisor={}", divisor.value); }
  std::string operator()(GridAxis grid) const { return fmt::format("axis={}", grid.axis); }
  std::string operator()(Parameter) const { return ""; }
  std::string operator()(IndexBits bits) const {
    return op.opcode == Opcode::reduce ? reduced_text(op) : fmt::format("mask={}", bits.mask);
  }
  std::string operator()(Pending pending) const { return fmt::format("pending={}", pending.count); }
  std::string operator()(const MathMode& mode) const {
    const StringRef rounding = MathMode::rounding_names[static_cast<int>(mode.rounding)];
    const std::string text = fmt::format(
        "{}{}{}{}", mode.rounding == Rounding::nearest ? "" : " round=" + rounding.str(),
        mode.approx ? " approx" : "", mode.flush_to_zero ? " flush_to_zero" : "",
        mode.propagate_nan ? " propagate_nan" : "");
    return StringRef(text).ltrim().str();
  }
  std::string operator()(const Weights& w) const { return "weights=" + shape_text(w.of_bit); }
  std::string operator()(const Permutation& permutation) const {
    return fmt::format("axes=[{}]", fmt::join(permutation.axes, ", "));
  }
  std::string operator()(const ScanAxis& scan) const {
    return fmt::format("axis={}{}", scan.axis, scan.reverse ? " reverse" : "");
  }
  std::string operator()(const Window& window) const { return window_text(window); }
  std::string operator()(const Atomic& atomic) const {
    return fmt::format("{} {} {}", atomic.name(),
                       Atomic::order_names[static_cast<int>(atomic.order)].data(),
                       Atomic::scope_names[static_cast<int>(atomic.scope)].data());
  }
  std::string operator()(const Text& text) const {
    std::string format;
    for (const std::string& piece : text.pieces) {
      if (&piece != text.pieces.data()) format += "{}";
      for (const char c : piece)
        format.append(op.opcode == Opcode::print && (c == '{' || c == '}') ? 2 : 1, c);
    }
    return in_quotes(format);
  }
  std::string operator()(const ForeignFunction& function) const {
    return in_quotes(function->body);
  }
};

class Printer {
public:
  explicit Printer(const Function& function) {
    for (auto [input, value] : llvm::zip(function.inputs, function.body->arguments))
      names_[value] = "%" + input.name();
    text = fmt::format("kernel {}({}) {{{}\n", in_quotes(function.name),
                       declare(function.body->arguments), function.body->annotations.text());
    print(*function.body, "  ");
    text += "}\n";
  }

  std::string text;

private:
  const std::string& name(const Value* value) {
    auto [entry, added] = names_.try_emplace(value);
    if (added) entry->second = fmt::format("%{}", next_++);
    return entry->second;
  }

  std::string list(ArrayRef<Value*> values, bool with_types = false) {
    std::string joined;
    for (const Value* value : values) {
      if (!joined.empty()) joined += ", ";
      joined += name(value);
      if (with_types) joined += ": " + value->type.text() + value->annotations.text();
    }
    return joined;
  }

  std::string declare(ArrayRef<Value*> values) { return list(values, true); }

  std::string operands(const Op& op) {
    const ArrayRef<Value*> all = op.operands;
    if (op.opcode == Opcode::make_tensor_view) {
      const size_t rank = op.result()->type.shape.size();
      return fmt::format("{} shape=[{}] strides=[{}]", name(all[0]), list(all.slice(1, rank)),
                         list(all.take_back(rank)));
    }
    if (!MemoryOp::matches(op)) return list(all);
    const ArrayRef<Value*> indices = MemoryOp(op).indices(),
                           rest = all.drop_front(1 + indices.size());
    return fmt::format("{}[{}]{}{}", list(all[0]), list(indices), rest.empty() ? "" : ", ",
                       list(rest));
  }

  void print(const Block& block, const std::string& indent) {
    for (const Op* op : block.ops) print(*op, indent);
    if (!block.yields.empty()) text += fmt::format("{}yield {}\n", indent, list(block.yields));
  }

  void print(const Op& op, const std::string& indent) {
    text += indent + (op.results.empty() ? "" : declare(op.results) + " = ") + name_of(op.opcode);
    for (const std::string& part : {operands(op), std::visit(AttributeText{op}, op.attribute)})
      if (!part.empty()) text += " " + part;
    text += op.annotations.text();
    const bool has_line = MemoryOp::matches(op) || op.opcode == Opcode::mma ||
                          op.opcode == Opcode::wgmma || !op.regions.empty();
    std::string line_end = has_line ? "  // " + location_text(op.at) + "\n" : "\n";
    for (const Block* region : op.regions) {
      if (!region->arguments.empty()) text += fmt::format(" ({})", declare(region->arguments));
      text += " {" + region->annotations.text() + std::exchange(line_end, "\n");
      print(*region, indent + "  ");
      text += indent + "}";
    }
    text += line_end;
  }

  std::unordered_map<const Value*, std::string> names_;
  int next_ = 0;
};

} // namespace

std::string print(const Function& function) { return Printer(function).text; }

} // namespace tilejit::ir
