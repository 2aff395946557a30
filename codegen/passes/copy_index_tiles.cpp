// One `arange(32)` may serve both the rows and the columns of a square tile, and then seems to tie
// them together. This gives each user of a tile of indices its own, until `cse` next runs.
#include "passes/insertions.h"
#include "passes/passes.h"

namespace tilejit::codegen {
namespace {

class Copier {
public:
  explicit Copier(Function& function) : insertions_(function) {
    ir::walk(*function.body, [&](Op& op) {
      if (const int ops = ops_to_make(op); ops <= most_ops) {
        ops_[op.result()] = ops;
        return;
      }
      for (Value*& operand : op.operands) operand = copy(operand, insertions_.before(op));
    });
    insertions_.apply();
  }

private:
  static constexpr int most_ops = 32;

  /// From scalars alone.
  int ops_to_make(const Op& op) const {
    constexpr int too_many = most_ops + 1;
    if ((op.opcode != Opcode::iota && op.kind() != OpKind::elementwise &&
         op.kind() != OpKind::rearrange) ||
        !op.result()->type.is_distributed())
      return too_many;
    int total = 1;
    for (const Value* x : op.operands)
      total += x->type.is_scalar() ? 0 : ops_.count(x) ? ops_.lookup(x) : too_many;
    return total;
  }

  /// Arithmetic stays where it was, which may be outside a loop. What is free goes to its user.
  Value* copy(Value* tile, Builder at_user) {
    if (!ops_.count(tile)) return tile;
    const Op& op = *tile->def;
    Builder b = op.kind() == OpKind::elementwise ? insertions_.after(op) : at_user;
    ir::ValueMap map;
    for (Value* operand : op.operands) map[operand] = copy(operand, b);
    return b.clone(op, map).result();
  }

  Insertions insertions_;
  DenseMap<const Value*, int> ops_;
};

} // namespace

void copy_index_tiles(Function& function) {
  const Copier copier(function);
  drop_dead(function);
}

} // namespace tilejit::codegen
