#include "tilejit/control.h"

#include "operands.h"

namespace tilejit {
namespace {

using namespace dsl;
using ir::Opcode;

Value* grid_size(int axis, Location at) {
  if (axis < 0 || axis > 2) fail(at, "the grid has axes 0, 1 and 2, not {}", axis);
  return Tracer::current(at).function.find_input(ir::Input::Kind::num_blocks, 0, axis);
}

/// Unsigned, so that no range overflows it. A step of zero makes no trips.
Value* trip_count(ir::Builder& b, Value* start, Value* stop, Value* step) {
  const DType wide = start->type.dtype == i64 ? u64 : u32;
  Value* backward = b.with_number(Opcode::lt, step, 0);
  Value *low = b.select(backward, stop, start), *high = b.select(backward, start, stop);
  Value* runs = b.binary(Opcode::bit_and, b.binary(Opcode::lt, low, high),
                         b.with_number(Opcode::ne, step, 0));
  Value* distance =
      b.select(runs, b.cast(b.binary(Opcode::sub, high, low), wide), b.integer(wide, 0));
  Value* stride = b.cast(b.elementwise(Opcode::abs, step), wide);
  return b.binary(Opcode::cdiv, distance, b.with_number(Opcode::max, stride, 1));
}

bool is_literal(const Operand& operand, uint64_t number) {
  const auto& literal = detail::Access::literal(operand);
  return literal && literal->bits == number;
}

void leave(Leave what, const Operand& condition) {
  Tracer::current(location(condition))
      .leave(what, scalar_condition(condition), location(condition));
}

/// Splits at each "{}"; "{{" and "}}" stand for braces.
ir::Text format_pieces(StringRef format, Location at) {
  ir::Text text{{""}};
  while (!format.empty()) {
    if (format.consume_front("{}")) {
      text.pieces.emplace_back();
      continue;
    }
    const char c = format.front();
    const bool brace = c == '{' || c == '}';
    if (c == '\0' || (brace && (format.size() < 2 || format[1] != c)))
      fail(at, "a print format has text and {{}} only; write a brace twice to print it");
    text.pieces.back() += c;
    format = format.drop_front(brace ? 2 : 1);
  }
  return text;
}

} // namespace

Tile bid(int axis, Location at) {
  return tile(
      builder(at).value(Opcode::block_id, grid_size(axis, at)->type, {}, ir::GridAxis{axis}));
}

Tile num_blocks(int axis, Location at) { return tile(grid_size(axis, at)); }

Range range(const Operand& stop) { return range({0, location(stop)}, stop, {1, location(stop)}); }

Range range(const Operand& start, const Operand& stop, const Operand& step) {
  if (is_literal(step, 0)) fail(location(start), "the step of a range cannot be 0");
  return {start, stop, step};
}

Range::Iterator::Iterator(const Range& range) {
  ir::Builder b = builder(range.start_);
  Values bounds = {scalar_index(range.start_), scalar_index(range.stop_),
                   scalar_index(range.step_)};
  DType dtype = i32;
  for (const Value* bound : bounds)
    if (bound->type.dtype == i64) dtype = i64;
  for (Value*& bound : bounds) bound = b.cast(bound, dtype);
  const bool plain = is_literal(range.start_, 0) && is_literal(range.step_, 1);

  Tracer& tracer = Tracer::current(b.at);
  ir::Op& loop = *tracer.function.new_op(Opcode::for_loop, b.at);
  loop.operands = {plain ? bounds[1] : trip_count(b, bounds[0], bounds[1], bounds[2])};
  // Trips from 0 upwards fit the index's type, in which the compiler can follow the counter.
  if (const auto& step = detail::Access::literal(range.step_);
      is_literal(range.start_, 0) && step && step->bits <= INT32_MAX)
    loop.operands[0] = b.cast(loop.operands[0], dtype);
  ir::Builder body = b.in(tracer.open(loop));
  Value* index = tracer.function.add_argument(body.block, loop.operands[0]->type);
  if (!plain)
    index = body.binary(Opcode::add, bounds[0],
                        body.binary(Opcode::mul, body.cast(index, dtype), bounds[2]));
  index_.emplace(tile(index));
}

Range::Iterator::~Iterator() {
  if (Tracer* tracer = Tracer::active(); tracer && index_) tracer->abandon_loop();
}

void Range::Iterator::operator++() {
  Tracer& tracer = Tracer::current({});
  index_.reset();
  tracer.close_loop();
}

void if_then(const Operand& condition, const std::function<void()>& then) {
  if_else(condition, then, [] {});
}

void if_else(const Operand& condition, const std::function<void()>& then,
             const std::function<void()>& otherwise) {
  Tracer& tracer = Tracer::current(location(condition));
  ir::Op& branch = *tracer.function.new_op(Opcode::if_else, location(condition));
  branch.operands = {scalar_condition(condition)};
  const auto trace_side = [&](const std::function<void()>& side) {
    tracer.open(branch);
    side();
    return Tracer::current(branch.at).close_branch();
  };
  const Scope first = trace_side(then);
  tracer.join_branches(first, trace_side(otherwise));
}

void while_loop(const std::function<Tile()>& condition, const std::function<void()>& body,
                Location at) {
  Tracer& tracer = Tracer::current(at);
  ir::Block& region = tracer.open(*tracer.function.new_op(Opcode::do_while, at));
  Value* goes_on = scalar_condition({condition(), at});
  if_then({tile(goes_on), at}, body);
  region.yields = {goes_on};
  tracer.close_loop();
}

void break_if(const Operand& condition) { leave(Leave::loop, condition); }
void continue_if(const Operand& condition) { leave(Leave::trip, condition); }
void return_if(const Operand& condition) { leave(Leave::kernel, condition); }

void print(std::string_view format, const Indices& values, Location at) {
  ir::Builder b = builder(at);
  ir::Text text = format_pieces(format, at);
  Values operands;
  for (const Operand& operand : detail::Access::list(values)) {
    Value* value = value_of(operand);
    operands.push_back(b.cast(value, arithmetic_type(value->type.dtype)));
  }
  if (operands.size() + 1 != text.pieces.size())
    fail(at, "the format has {} places for {} values", text.pieces.size() - 1, operands.size());
  constexpr size_t most = 32 - limits::rank; // the device's printf takes 32 arguments
  if (operands.size() > most) fail(at, "print takes at most {} values", most);
  broadcast_together(b, operands);
  b.create(Opcode::print, {}, operands, std::move(text));
}

void assert_(const Operand& condition, std::string_view message) {
  builder(condition).create(Opcode::assert_true, {}, mask_value(condition),
                            ir::Text{{std::string(message)}});
}

} // namespace tilejit
