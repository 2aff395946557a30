#include "ir/ir.h"

#include "ir/memory_op.h"

#include <fmt/ranges.h>
#include <llvm/Support/StringSaver.h>

#include <numeric>

namespace tilejit::ir {

ArrayRef<StringRef> opcode_names() {
  static constexpr StringRef names[] = {
#define OP(name, kind) #name,
#include "ir/opcodes.def"
  };
  return names;
}

const char* name_of(Opcode opcode) { return opcode_names()[static_cast<int>(opcode)].data(); }

OpKind kind_of(Opcode opcode) {
  static constexpr OpKind kinds[] = {
#define OP(name, kind) OpKind::kind,
#include "ir/opcodes.def"
  };
  return kinds[static_cast<int>(opcode)];
}

bool is_arithmetic(Opcode opcode) {
  using enum Opcode;
  static constexpr Opcode others[] = {assume_div_by, cast,     bitcast,        select,
                                      call,          half_fma, half_from_bits, half_from_fp8};
  return kind_of(opcode) == OpKind::elementwise && !llvm::is_contained(others, opcode);
}

bool is_comparison(Opcode opcode) {
  using enum Opcode;
  return opcode == eq || opcode == ne || opcode == lt || opcode == le;
}

bool is_primitive(Opcode opcode) {
  using enum Opcode;
  static constexpr Opcode arithmetic[] = {add, sub, mul, div,     rem,    floordiv, mod, cdiv, min,
                                          max, neg, abs, bit_and, bit_or, bit_xor,  shl, shr,  fma};
  if (!is_arithmetic(opcode)) return kind_of(opcode) == OpKind::elementwise && opcode != call;
  return is_comparison(opcode) || llvm::is_contained(arithmetic, opcode);
}

int64_t Type::size() const {
  int64_t total = 1;
  for (const int64_t extent : shape) total *= padded(extent);
  return total;
}

bool Type::is_live(uint32_t index) const {
  for (const int64_t extent : llvm::reverse(shape)) {
    if ((index & (padded(extent) - 1)) >= extent) return false;
    index >>= log2_of(padded(extent));
  }
  return true;
}

uint32_t Type::whole_bits() const {
  uint32_t mask = 0;
  for (int axis = 0; axis < rank(); ++axis)
    mask |= uint32_t((shape[axis] & -shape[axis]) - 1) << first_bit(axis);
  return mask;
}

int64_t Type::live_size() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

int Type::first_bit(int axis) const {
  int bit = 0;
  for (int inner = axis + 1; inner < rank(); ++inner) bit += log2_of(padded(shape[inner]));
  return bit;
}

std::string Type::text() const {
  const StringRef name = kind_names[static_cast<int>(kind)];
  if (kind == Kind::ring || kind == Kind::stage) return name.str();
  if (is_scalar()) return tilejit::name_of(dtype);
  std::string extents;
  for (const int64_t extent : shape) extents += extent < 0 ? "?x" : fmt::format("{}x", extent);
  return fmt::format("{}<{}{}>", name.data(), extents, dtype);
}

int64_t Window::offset(int axis, uint32_t index) const {
  int64_t total = 0;
  for (int bit = 0; bit < count_of(moves); ++bit)
    if (index >> bit & 1 && moves[bit].axis == axis) total += moves[bit].distance;
  return total;
}

int64_t MemoryOp::span(int axis) const {
  const Type type = tile();
  int64_t total = 1;
  for (int own = 0; own < type.rank(); ++own) {
    const int first = type.first_bit(own);
    int64_t farthest = 0;
    // No live index has more bits than one that is just short of a prefix of the extent.
    for (int64_t prefix = type.shape[own]; prefix; prefix &= prefix - 1)
      farthest = std::max(farthest, window().offset(axis, uint32_t(prefix - 1) << first));
    total += farthest;
  }
  return total;
}

Opcode Atomic::combiner() const {
  static constexpr Opcode opcodes[] = {Opcode::add,     Opcode::min,    Opcode::max,
                                       Opcode::bit_and, Opcode::bit_or, Opcode::bit_xor};
  return opcodes[static_cast<int>(kind)];
}

Block* Value::block() const { return def ? def->parent : owner; }

int Value::position() const {
  const ArrayRef<Value*> siblings = def ? ArrayRef<Value*>(def->results) : owner->arguments;
  return static_cast<int>(llvm::find(siblings, this) - siblings.begin());
}

Op* Value::defined_by(Opcode opcode) const { return def && def->opcode == opcode ? def : nullptr; }

std::optional<Bits> Value::constant() const {
  if (!defined_by(Opcode::constant)) return std::nullopt;
  return def->get<Literal>().bits;
}

Location Value::location() const {
  const Op* op = def ? def : owner->parent;
  return op ? op->at : Location{};
}

MathMode Op::mode() const {
  const auto* mode = std::get_if<MathMode>(&attribute);
  return mode ? *mode : MathMode{};
}

Value* Op::control() const {
  if (opcode == Opcode::do_while) return body().yields.back();
  return opcode == Opcode::for_loop || opcode == Opcode::if_else ? operands.back() : nullptr;
}

bool Block::contains(const Block* other) const {
  return other == this || (other->parent && contains(other->parent->parent));
}

bool Op::is_inside(const Op& outer) const {
  const Op* around = parent->parent;
  return around && (around == &outer || around->is_inside(outer));
}

const Op& Op::ancestor_in(const Block& block) const {
  return parent == &block ? *this : parent->parent->ancestor_in(block);
}

Op* Op::enclosing_loop() const {
  Op* around = parent->parent;
  return !around || around->is_loop() ? around : around->enclosing_loop();
}

std::string Input::name() const {
  switch (kind) {
  case Kind::extent: return fmt::format("arg{}_shape{}", argument, axis);
  case Kind::stride: return fmt::format("arg{}_stride{}", argument, axis);
  case Kind::table: return fmt::format("arg{}_table", argument);
  case Kind::shares: return "shares";
  case Kind::num_blocks: return fmt::format("num_blocks{}", axis);
  default: return fmt::format("arg{}", argument);
  }
}

Block* Function::new_block(Op* parent) {
  auto* block = new (blocks_.Allocate()) Block{};
  block->parent = parent;
  if (parent) parent->regions.push_back(block);
  return block;
}

Op* Function::new_op(Opcode opcode, Location location) {
  ++ops_created_;
  return new (ops_.Allocate()) Op{opcode, location};
}

Value* Function::add_result(Op& op, Type type) {
  return op.results.emplace_back(new (values_.Allocate()) Value{std::move(type), &op});
}

Value* Function::add_argument(Block& block, Type type) {
  return block.arguments.emplace_back(new (values_.Allocate())
                                          Value{std::move(type), nullptr, &block});
}

Value* Function::add_input(Input input, Type type) {
  inputs.push_back(input);
  return add_argument(*body, std::move(type));
}

Value* Function::find_input(Input::Kind kind, int argument, int axis) const {
  for (auto [input, value] : llvm::zip(inputs, body->arguments))
    if (input.kind == kind && input.argument == argument && input.axis == axis) return value;
  internal_error("no such input");
}

const Input* Function::input_of(const Value* value) const {
  return value->owner == body ? &inputs[value->position()] : nullptr;
}

const char* Function::keep(StringRef text) { return llvm::StringSaver(strings_).save(text).data(); }

void walk(const Block& block, function_ref<void(Op&)> visit) {
  for (Op* op : block.ops) {
    visit(*op);
    for (const Block* region : op->regions) walk(*region, visit);
  }
}

bool contains_op(const Block& block, function_ref<bool(const Op&)> matches) {
  bool found = false;
  walk(block, [&](const Op& op) { found = found || matches(op); });
  return found;
}

bool contains_op(const Block& block, Opcode opcode) {
  return contains_op(block, [&](const Op& op) { return op.opcode == opcode; });
}

void for_each_use(const Op& op, function_ref<void(Value*)> visit) {
  for (Value* operand : op.operands) visit(operand);
  for (const Block* region : op.regions) {
    for (const Op* inner : region->ops) for_each_use(*inner, visit);
    for (Value* yield : region->yields) visit(yield);
  }
}

SmallVector<int> source_bits(const Op& op) {
  const Type &from = op.operands[0]->type, &to = op.result()->type;
  SmallVector<int> sources(to.bits(), -1);
  if (op.opcode == Opcode::reshape) {
    std::iota(sources.begin(), sources.end(), 0);
    return sources;
  }
  for (int axis = 0; axis < from.rank(); ++axis) {
    const int source = op.opcode == Opcode::permute ? op.get<Permutation>().axes[axis] : axis;
    for (int bit = 0; bit < log2_of(padded(from.shape[source])); ++bit)
      sources[to.first_bit(axis) + bit] = from.first_bit(source) + bit;
  }
  return sources;
}

} // namespace tilejit::ir
