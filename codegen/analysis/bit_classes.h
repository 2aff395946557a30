// Which index bits of different tiles are really the same bit.
//
// In `sum(load(x) * load(y), 1)`, bit 0 of both loads and of the product is one class, and the sum
// crosses it. A class that nothing crosses divides the program into independent halves.
#pragma once

#include "analysis/linear_map.h"

#include <llvm/ADT/IntEqClasses.h>

namespace tilejit::codegen {

/// An op works on the indices of one tile: the operands of a reduction, the partition of a memory
/// access, otherwise the result. A port ties a tile that the op uses or makes to those indices.
struct Port {
  Value* value;
  LinearMap from_op;
};

/// The number of bits in the indices that `op` works on.
int working_bits(const Op& op);
/// Whether any element of the first operand may reach any of the result.
inline bool mixes_all(const Op& op) {
  return op.opcode == Opcode::take || op.opcode == Opcode::histogram;
}
/// Leaves out control flow, the operands A and B of an mma, and the source of an op that mixes all.
SmallVector<Port, 4> ports_of(const Op& op);

class BitClasses {
public:
  /// Each pair in `aligned` is two memory ops whose tiles must be divided alike.
  explicit BitClasses(const Function& function,
                      ArrayRef<std::pair<const Op*, const Op*>> aligned = {});

  int of(const Value* value, int index_bit) const { return of_node(value, index_bit); }
  int of(const Op& op, int index_bit) const { return of_node(&op, index_bit); }

  /// The reductions that fold a class.
  ArrayRef<const Op*> reductions(int bit_class) const { return reductions_[bit_class]; }
  /// Whether anything else combines or moves elements along it.
  bool is_pinned(int bit_class) const { return pinned_[bit_class]; }
  /// The bits of `op` in classes that are reduced or pinned.
  /// Reductions of tiles with under `least_bits` do not count.
  uint32_t crossed(const Op& op, int least_bits = 0) const;

private:
  int of_node(const void* node, int index_bit) const;
  unsigned first_of(const void* node, int bits);
  void join(const void* node, const LinearMap& map, const Value* value);
  void connect(const Op& op);
  void mark(const Op& op);

  llvm::IntEqClasses classes_;
  DenseMap<const void*, std::pair<unsigned, int>> nodes_; ///< the first element, and how many
  unsigned size_ = 0;
  std::vector<SmallVector<const Op*, 2>> reductions_;
  std::vector<bool> pinned_;
};

} // namespace tilejit::codegen
