#include "ir/parser.h"

#include "ir/builder.h"
#include "ir/scanner.h"

#include <llvm/ADT/StringMap.h>

namespace tilejit::ir {
namespace {

Window parse_window(Scanner& in) {
  Window window;
  in.require("tile=[");
  in.list("]", [&] {
    const int64_t count = in.integer();
    in.require("@");
    Window::Move move;
    if (!in.accept("index"))
      move = {static_cast<int>(in.integer()), in.accept("*") ? in.integer() : 1};
    for (int bit = log2_of(count) - 1; bit >= 0; --bit)
      window.moves.insert(window.moves.begin(), {move.axis, move.distance << bit});
  });
  in.require("step=");
  window.steps = in.integers();
  return window;
}

MathMode parse_mode(Scanner& in) {
  MathMode mode;
  if (in.accept("round="))
    mode.rounding = static_cast<Rounding>(in.one_of(MathMode::rounding_names));
  mode.approx = in.accept("approx");
  mode.flush_to_zero = in.accept("flush_to_zero");
  mode.propagate_nan = in.accept("propagate_nan");
  return mode;
}

Text parse_pieces(StringRef format) {
  Text text{{""}};
  while (!format.empty()) {
    if (format.consume_front("{}")) {
      text.pieces.emplace_back();
      continue;
    }
    text.pieces.back() += format.front();
    format = format.substr(format.front() == '{' || format.front() == '}' ? 2 : 1);
  }
  return text;
}

IndexBits parse_folded(Scanner& in, const Type& type) {
  if (in.accept("bits=")) return {static_cast<uint32_t>(in.integer())};
  in.require("axes=");
  IndexBits bits{0};
  for (const int64_t axis : in.integers())
    bits.mask |= type.axis_mask(checked_axis(static_cast<int>(axis), type.rank(), {}));
  return bits;
}

class Parser {
public:
  Parser(StringRef text, ArrayRef<Annotations::Kind> kinds) : in_(text.ltrim()), kinds_(kinds) {
    in_.require("kernel");
    function = std::make_unique<Function>(in_.string(), Location{});
    in_.require("(");
    in_.list(")", [&] {
      Value* value = function->add_argument(*function->body, {});
      function->inputs.push_back(input_named(declare(*value)));
    });
    parse_block(*function->body);
    if (!in_.at_end()) in_.reject("text follows the kernel");
  }

  std::unique_ptr<Function> function;

private:
  Input input_named(StringRef name) const {
    if (name == "shares") return {Input::Kind::shares};
    Input input{Input::Kind::num_blocks};
    if (name.consume_front("arg") && !name.consumeInteger(10, input.argument))
      input.kind = name.consume_front("_shape")                         ? Input::Kind::extent
                   : name.consume_front("_table")                       ? Input::Kind::table
                   : name.consume_front("_stride")                      ? Input::Kind::stride
                   : function->body->arguments.back()->type.is_scalar() ? Input::Kind::scalar
                                                                        : Input::Kind::pointer;
    else if (!name.consume_front("num_blocks"))
      in_.reject(in_quotes(name) + " names no input");
    name.consumeInteger(10, input.axis);
    return input;
  }

  StringRef declare(Value& value) {
    in_.require("%");
    const StringRef name = in_.word();
    in_.require(":");
    value.type = in_.type();
    parse_annotations(value.annotations);
    values_[name] = &value;
    return name;
  }

  Value* use() {
    in_.require("%");
    const StringRef name = in_.word();
    if (!values_.count(name)) in_.reject(fmt::format("%{} is not defined", name.str()));
    return values_[name];
  }

  Fields::Field parse_field() {
    using Field = Fields::Field;
    const std::string name = in_.word().str();
    if (!in_.accept("=")) return {name};
    if (in_.sees("\"")) return {name, {}, in_.string(), Field::string};
    if (in_.sees("[")) return {name, in_.integers(), "", Field::list};
    if (in_.sees("-")) return {name, {in_.integer()}, "", Field::number};
    const StringRef word = in_.word();
    int64_t number = 0;
    if (word.getAsInteger(10, number)) return {name, {}, word.str(), Field::word};
    return {name, {number}, "", Field::number};
  }

  void parse_annotations(Annotations& annotations) {
    while (in_.accept("#")) {
      const StringRef name = in_.word();
      const auto* kind = llvm::find_if(kinds_, [&](const auto& k) { return name == k.name; });
      if (kind == kinds_.end()) in_.reject(in_quotes(name) + " is no annotation");
      Fields fields(true);
      // A region's arguments are in brackets too.
      if (!in_.sees("(%") && in_.accept("("))
        while (!in_.accept(")")) fields.all.push_back(parse_field());
      kind->add(annotations, fields);
      if (!fields.all.empty()) in_.reject(in_quotes(fields.all[0].name) + " does not fit");
    }
  }

  void parse_operands(Op& op) {
    const auto take = [&] { op.operands.push_back(use()); };
    while (in_.sees("%")) {
      take();
      while (in_.accept("[") || in_.accept("shape=[") || in_.accept("strides=["))
        in_.list("]", take);
      if (!in_.accept(",")) break;
    }
  }

  int argument_of(const Value* pointer) const {
    while (pointer->def && !pointer->def->operands.empty()) pointer = pointer->def->operands[0];
    const Input* input = function->input_of(pointer);
    if (!input) in_.reject("a view must come from an argument");
    return input->argument;
  }

  Attribute parse_attribute(const Op& op) {
    const auto named = [&](StringRef name) {
      in_.require(name);
      return in_.integer();
    };
    const auto list = [&](StringRef name) {
      in_.require(name);
      return in_.integers();
    };
    const auto first = [&](ArrayRef<Value*> values) {
      if (values.empty()) in_.reject("an operand or the result is missing");
      return values[0];
    };
    switch (op.opcode) {
    case Opcode::constant: return Literal{in_.number(first(op.results)->type.dtype)};
    case Opcode::tile_load:
      return Literal{in_.accept("padding=") ? in_.number(first(op.results)->type.dtype) : 0};
    case Opcode::iota: return Weights{list("weights=")};
    case Opcode::block_id: return GridAxis{static_cast<int>(named("axis="))};
    case Opcode::assume_div_by: return Divisor{named("divisor=")};
    case Opcode::mma_wait: return Pending{static_cast<int>(named("pending="))};
    case Opcode::sort_step:
    case Opcode::butterfly: return IndexBits{static_cast<uint32_t>(named("mask="))};
    case Opcode::reduce: return parse_folded(in_, first(op.operands)->type);
    case Opcode::scan: return ScanAxis{static_cast<int>(named("axis=")), in_.accept("reverse")};
    case Opcode::permute: {
      const Dims axes = list("axes=");
      return Permutation{{axes.begin(), axes.end()}};
    }
    case Opcode::make_tensor_view: return Parameter{argument_of(first(op.operands))};
    case Opcode::make_partition_view: return parse_window(in_);
    case Opcode::atomic:
      return Atomic{static_cast<Atomic::Kind>(in_.one_of(Atomic::kind_names)),
                    static_cast<MemoryOrder>(in_.one_of(Atomic::order_names)),
                    static_cast<MemoryScope>(in_.one_of(Atomic::scope_names))};
    case Opcode::print: return parse_pieces(in_.string());
    case Opcode::assert_true: return Text{{in_.string()}};
    case Opcode::call: {
      detail::ForeignFunction foreign{in_.string(), first(op.results)->type.dtype, {}, {}};
      for (const Value* operand : op.operands) foreign.parameters.push_back(operand->type.dtype);
      return std::make_shared<const detail::ForeignFunction>(std::move(foreign));
    }
    default: break;
    }
    if (is_arithmetic(op.opcode)) return parse_mode(in_);
    return {};
  }

  Location location_in(StringRef comment) {
    const auto [file, line] = comment.rsplit(':');
    int number = 0;
    if (line.getAsInteger(10, number)) return {};
    return {function->keep(file), number};
  }

  void parse_op(Block& block) {
    Op& op = Builder(*function, block, {}).create(Opcode::constant, {}, {});
    if (in_.sees("%")) in_.list("=", [&] { declare(*function->add_result(op, {})); });
    op.opcode = static_cast<Opcode>(in_.one_of(opcode_names()));
    parse_operands(op);
    op.attribute = parse_attribute(op);
    parse_annotations(op.annotations);
    if (!in_.sees("(") && !in_.sees("{")) {
      op.at = location_in(in_.end_line());
      return;
    }
    while (in_.sees("(") || in_.sees("{")) {
      Block& region = *function->new_block(&op);
      if (in_.accept("(")) in_.list(")", [&] { declare(*function->add_argument(region, {})); });
      if (const Location at = parse_block(region); at.file) op.at = at;
    }
    in_.end_line();
  }

  Location parse_block(Block& block) {
    if (++depth_ > 2 * limits::nesting) in_.reject("regions nest too deeply");
    in_.require("{");
    parse_annotations(block.annotations);
    const Location at = location_in(in_.end_line());
    while (!in_.accept("}")) {
      if (!in_.accept("yield")) {
        parse_op(block);
        continue;
      }
      do block.yields.push_back(use());
      while (in_.accept(","));
      in_.end_line();
    }
    --depth_;
    return at;
  }

  Scanner in_;
  ArrayRef<Annotations::Kind> kinds_;
  llvm::StringMap<Value*> values_;
  int depth_ = 0;
};

} // namespace

std::unique_ptr<Function> parse(StringRef text, ArrayRef<Annotations::Kind> annotations) {
  return Parser(text, annotations).function;
}

} // namespace tilejit::ir
