#include "cpu/races.h"

namespace tilejit::runtime {

void RaceDetector::start_block(const std::array<int64_t, 3>& id) { blocks_.push_back({id}); }

void RaceDetector::note_atomic(const ir::Atomic& atomic) {
  blocks_.back().releases += atomic.releases();
  blocks_.back().has_acquired |= atomic.acquires();
}

void RaceDetector::touch(const void* element, const ir::Op& op) {
  static constexpr const char* kinds[] = {"load", "store", "atomic"};
  const auto kind_of = [](const ir::Op& access) {
    return access.opcode == ir::Opcode::atomic ? 2 : int{access.opcode == ir::Opcode::tile_store};
  };
  const size_t block = blocks_.size() - 1;
  std::array<Touch, 3>& earlier = touches_[element];
  for (const Touch& touch : earlier) {
    if (!touch.op || touch.block == block ||
        (touch.op->opcode == op.opcode && op.opcode != ir::Opcode::tile_store))
      continue;
    if (blocks_[block].has_acquired &&
        (blocks_[touch.block].releases > touch.releases || touch.op->opcode == ir::Opcode::atomic))
      continue;
    fail(op.at,
         "two blocks race on an element of argument {}: this {} in block {}, and the {} at {} in "
         "block {}",
         ir::MemoryOp(op).view().argument(), kinds[kind_of(op)], shape_text(blocks_[block].id),
         kinds[kind_of(*touch.op)], location_text(touch.op->at),
         shape_text(blocks_[touch.block].id));
  }
  Touch& own = earlier[kind_of(op)];
  if (!own.op || own.block == block || op.opcode == ir::Opcode::tile_store)
    own = {&op, block, blocks_[block].releases};
}

} // namespace tilejit::runtime
