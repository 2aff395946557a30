#include "ir/verifier.h"

#include "ir/memory_op.h"

namespace tilejit::ir {
namespace {

bool same_types(ArrayRef<Value*> a, ArrayRef<Value*> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Value* x, const Value* y) { return x->type == y->type; });
}

bool scalars_or(ArrayRef<Value*> values, const Dims& shape) {
  return llvm::all_of(values, [&](const Value* value) {
    return value->type.shape.empty() || value->type.shape == shape;
  });
}

bool is_condition(const Value* value) { return value->type == Type{bool_}; }

const char* elementwise_fault(const Op& op) {
  if (!scalars_or(op.operands, op.result()->type.shape)) return "an operand has another shape";
  if (op.opcode == Opcode::select)
    return op.operands[0]->type.dtype == bool_ &&
                   op.operands[1]->type.dtype == op.operands[2]->type.dtype
               ? nullptr
               : "bad operand types";
  if (!is_arithmetic(op.opcode)) return nullptr;
  const DType dtype = op.operands[0]->type.dtype;
  if (llvm::any_of(op.operands, [&](const Value* x) { return x->type.dtype != dtype; }))
    return "operand types differ";
  return is_narrow_float(dtype) ? "arithmetic on a narrow float" : nullptr;
}

const char* rearrange_fault(const Op& op) {
  const Type &from = op.operands[0]->type, &to = op.result()->type;
  if (from.dtype != to.dtype) return "the element type changes";
  if (op.opcode != Opcode::broadcast)
    return from.size() == to.size() ? nullptr : "the size changes";
  if (from.is_scalar()) return nullptr;
  const auto stretches = [](int64_t a, int64_t b) { return a == b || a == 1; };
  return std::equal(from.shape.begin(), from.shape.end(), to.shape.begin(), to.shape.end(),
                    stretches)
             ? nullptr
             : "the shapes do not broadcast";
}

const char* memory_fault(const MemoryOp& access) {
  const Type tile = access.tile();
  if (count_of(access.window().moves) != tile.bits()) return "the window does not fit the tile";
  if (!scalars_or(ArrayRef<Value*>(access.op.operands).drop_front(), tile.shape))
    return "an operand has another shape";
  if (llvm::any_of(access.indices(), [](const Value* i) { return !is_integer(i->type.dtype); }))
    return "an index is not an integer";
  if (access.writes() && access.value()->type.dtype != tile.dtype) return "a wrong value type";
  if (access.mask() && access.mask()->type.dtype != bool_) return "the mask is not bool";
  return access.op.results.empty() || access.op.result()->type == tile ? nullptr
                                                                       : "a wrong result type";
}

const char* mma_fault(const Op& op) {
  const Dims &a = op.operands[0]->type.shape, &b = op.operands[1]->type.shape,
             &c = op.result()->type.shape;
  const size_t n = c.size();
  if (a.size() != n || b.size() != n || op.operands[2]->type != op.result()->type)
    return "the ranks or the accumulator disagree";
  return std::equal(a.begin(), a.end() - 1, c.begin()) &&
                 std::equal(b.begin(), b.end() - 2, c.begin()) && a[n - 1] == b[n - 2] &&
                 b[n - 1] == c[n - 1]
             ? nullptr
             : "the shapes disagree";
}

const char* control_fault(const Op& op) {
  const ArrayRef<Value*> operands = op.operands, arguments = op.body().arguments,
                         yields = op.body().yields;
  bool agrees = true;
  if (op.opcode == Opcode::for_loop)
    agrees = same_types(operands, arguments) && same_types(operands.drop_back(), op.results) &&
             same_types(yields, op.results) && operands.back()->type.is_scalar();
  if (op.opcode == Opcode::do_while)
    agrees = same_types(operands, arguments) && same_types(operands, op.results) &&
             same_types(yields.drop_back(), op.results) && is_condition(yields.back());
  if (op.opcode == Opcode::if_else)
    agrees = is_condition(operands[0]) && same_types(yields, op.results) &&
             same_types(op.regions[1]->yields, op.results);
  return agrees ? nullptr : "the carried values disagree";
}

const char* fault(const Op& op) {
  if (MemoryOp::matches(op)) return memory_fault(MemoryOp(op));
  if (op.kind() == OpKind::elementwise) return elementwise_fault(op);
  if (op.kind() == OpKind::rearrange) return rearrange_fault(op);
  if (op.kind() == OpKind::control) return control_fault(op);
  if (op.opcode == Opcode::mma) return mma_fault(op);
  if (op.opcode == Opcode::iota && count_of(op.get<Weights>().of_bit) != op.result()->type.bits())
    return "the weights do not fit the tile";
  if (op.opcode == Opcode::reduce &&
      op.operands[0]->type.bits() - std::popcount(op.get<IndexBits>().mask) !=
          op.result()->type.bits())
    return "the result has the wrong size";
  if (op.has_combiner() && (op.body().arguments.size() != 2 * op.operands.size() ||
                            op.body().yields.size() != op.operands.size()))
    return "the combiner has the wrong arity";
  return nullptr;
}

class Verifier {
public:
  explicit Verifier(StringRef stage) : stage_(stage) {}

  void verify(const Block& block) {
    visible_.insert(block.arguments.begin(), block.arguments.end());
    for (const Op* op : block.ops) {
      if (op->parent != &block) reject(*op, "it has the wrong parent");
      check_visible(*op, op->operands);
      if (const char* problem = fault(*op)) reject(*op, problem);
      for (const Block* region : op->regions) verify(*region);
      visible_.insert(op->results.begin(), op->results.end());
    }
    if (block.parent) check_visible(*block.parent, block.yields);
    for (const Value* argument : block.arguments) visible_.erase(argument);
    for (const Op* op : block.ops)
      for (const Value* result : op->results) visible_.erase(result);
  }

private:
  void check_visible(const Op& op, ArrayRef<Value*> uses) const {
    for (const Value* use : uses)
      if (!visible_.contains(use)) reject(op, "it uses a value that is not defined there");
  }

  [[noreturn]] void reject(const Op& op, const char* problem) const {
    internal_error(fmt::format("after {}, the {} from {} is invalid: {}", stage_.str(),
                               name_of(op.opcode), location_text(op.at), problem));
  }

  StringRef stage_;
  DenseSet<const Value*> visible_;
};

} // namespace

void verify(const Function& function, StringRef stage) { Verifier(stage).verify(*function.body); }

} // namespace tilejit::ir
