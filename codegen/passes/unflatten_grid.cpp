#include "analysis/flat_grid.h"
#include "passes/passes.h"

namespace tilejit::codegen {

void unflatten_grid(Function& function) {
  const FlatGrid flat(function);
  const std::vector<Op*> program = std::exchange(function.body->ops, {});
  Builder b(function, *function.body, function.at);
  const Type& type = function.find_input(ir::Input::Kind::num_blocks, 0, 0)->type;
  int axis = 0;
  for (Value* coordinate : flat.coordinates())
    coordinate->replacement =
        b.cast(b.value(Opcode::block_id, type, {}, ir::GridAxis{axis++}), coordinate->type.dtype);
  for (Op* op : program) b.append(*op);
  ir::follow_replacements(function);
  drop_dead(function);
}

} // namespace tilejit::codegen
