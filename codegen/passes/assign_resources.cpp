#include "passes/passes.h"
#include "schedule/code_size.h"

namespace tilejit::codegen {

void assign_resources(Function& function, const SharedMap& shared, const RegisterPlan& registers) {
  ir::walk(*function.body, [&](Op& op) {
    if (op.opcode == Opcode::make_ring) op.annotations.set(shared.rings.lookup(&op).ring);
    if (!op.annotations.has<Scratch>()) return;
    Scratch scratch = op.annotations.get<Scratch>();
    scratch.offset = shared.scratch_offsets.lookup(&op);
    op.annotations.set(scratch);
  });
  Team consumers = registers.consumers, producer = registers.producer;
  consumers.most_unrolled = producer.most_unrolled = most_unrolled(function);
  if (consumers.alternates) consumers.scratch_bytes = shared.scratch_bytes;
  function.body->annotations.set(consumers);
  if (Block* block = producer_of(function)) block->annotations.set(producer);
}

} // namespace tilejit::codegen
