// sum + mma(a, b) becomes mma(a, b, sum), which needs no second tile of registers and no wait.
#include "analysis/products.h"
#include "analysis/uses.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

bool is_default(const Op& op, Opcode opcode) {
  return op.opcode == opcode && op.mode() == ir::MathMode{};
}

/// The products that `x` is the sum of, in order. False if it is more, or if others use a part.
bool collect_terms(const Value* x, const Block& block, const Uses& uses,
                   SmallVector<const Op*>& terms, int depth = 8) {
  if (look_through_rearranges(x).source->constant() == 0) return true;
  const Op* op = x->def;
  if (!op || op->parent != &block || !uses.is_single(x) || depth == 0) return false;
  const auto collect = [&](int operand) {
    return collect_terms(op->operands[operand], block, uses, terms, depth - 1);
  };
  if (is_default(*op, Opcode::add)) return collect(0) && collect(1);
  if (op->opcode != Opcode::mma || !collect(2)) return false;
  terms.push_back(op);
  // With fp8 and tf32, sums are taken out of the tensor cores on purpose, to keep their bits.
  const DType dtype = op->operands[0]->type.dtype;
  return x->type.dtype != f16 && dtype != tf32 && !(ir::is_float(dtype) && size_of(dtype) == 1);
}

} // namespace

void accumulate_products(Function& function) {
  if (!ir::contains_op(*function.body, Opcode::mma)) return;
  const Uses uses(function);
  // Only running sums: to start from anything else, a product would have to wait for it.
  Values carried;
  ir::walk(*function.body, [&](const Op& op) {
    if (op.is_loop())
      llvm::append_range(carried,
                         ArrayRef<Value*>(op.body().arguments).take_front(op.results.size()));
  });
  llvm::erase_if(carried, [](const Value* x) { return !x->type.is_distributed(); });
  DenseSet<const Value*> running = uses.dependents(carried);

  ir::rewrite(function, [&](Rewriter& b, Op& op) {
    const bool scales = is_default(op, Opcode::fma);
    if (!op.enclosing_loop() || !(scales || is_default(op, Opcode::add))) return;
    for (int side = count_of(op.operands) - 1; side >= 2 * scales; --side) {
      Values others = op.operands;
      others.erase(others.begin() + side);
      SmallVector<const Op*> terms;
      if (llvm::none_of(
              others,
              [&](const Value* x) { return running.contains(x) && x->type.is_distributed(); }) ||
          !collect_terms(op.operands[side], b.block, uses, terms) || terms.empty())
        continue;
      Value* sum = scales ? b.elementwise(Opcode::mul, others) : others[0];
      for (const Op* term : terms) {
        ir::ValueMap map;
        Op& product = b.clone(*term, map);
        product.operands[2] = std::exchange(sum, product.result());
      }
      running.insert(sum);
      return b.replace(op, sum);
    }
  });
  drop_dead(function);
}

} // namespace tilejit::codegen
