#include "analysis/products.h"

namespace tilejit::codegen {
namespace {

LinearMap onto(const MatrixBits& from, const MatrixBits& to, bool keeps_rows) {
  LinearMap map;
  map.images.resize(from.batch.size() + from.rows.size() + from.columns.size());
  const auto send = [&](ArrayRef<uint32_t> sources, ArrayRef<uint32_t> targets) {
    for (auto [source, target] : llvm::zip(sources, targets)) map.images[log2_of(source)] = target;
  };
  send(from.batch, to.batch);
  keeps_rows ? send(from.rows, to.rows) : send(from.columns, to.columns);
  return map;
}

} // namespace

MatrixBits::MatrixBits(const Type& type, bool transposed) {
  const int last = type.rank() - 1;
  for (int i = 0; i < type.bits(); ++i)
    (type.axis_mask(last) & bit(i)       ? columns
     : type.axis_mask(last - 1) & bit(i) ? rows
                                         : batch)
        .push_back(bit(i));
  if (transposed) std::swap(rows, columns);
}

ProductShape::ProductShape(const Op& op, bool exchanged)
    : type(op.result()->type), row_axis(type.rank() - 2 + exchanged),
      column_axis(type.rank() - 1 - exchanged), live_m(type.shape[row_axis]),
      live_n(type.shape[column_axis]), live_k(op.operands[0]->type.shape.back()),
      result(type, exchanged), left(op.operands[exchanged]->type, exchanged),
      right(op.operands[!exchanged]->type, exchanged), dtype(op.operands[exchanged]->type.dtype),
      element_bytes(size_of(dtype)) {}

LinearMap ProductShape::onto_left() const { return onto(result, left, true); }
LinearMap ProductShape::onto_right() const { return onto(result, right, false); }

bool Rearranged::spreads_along(uint32_t bits) const {
  return source->type.size() == 1 || to_source == LinearMap::dropping(to_source.bits(), bits);
}

Rearranged look_through_rearranges(const Value* tile) {
  Rearranged found{tile, LinearMap::identity(tile->type.bits())};
  while (found.source->def && found.source->def->kind() == OpKind::rearrange) {
    const Op& op = *found.source->def;
    found = {op.operands[0], found.to_source.then(LinearMap::moving(ir::source_bits(op)))};
  }
  return found;
}

Values product_operands(const Block& block) {
  Values operands;
  ir::walk(block, [&](const Op& op) {
    if (op.opcode == Opcode::mma) operands.append({op.operands[0], op.operands[1]});
  });
  return operands;
}

} // namespace tilejit::codegen
