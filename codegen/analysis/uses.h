// Who uses each value, and what follows from a value.
#pragma once

#include "common.h"

namespace tilejit::codegen {

/// A snapshot: it does not follow later changes to the function.
class Uses {
public:
  explicit Uses(const Function& function);

  struct Use {
    Op* op;       ///< for a yield, the op that owns the region
    int position; ///< among the operands, or among the yields
    bool is_yield;
  };
  ArrayRef<Use> of(const Value* value) const;
  bool is_single(const Value* value) const { return of(value).size() == 1; }

  /// `sources`, and every value that depends on them through data or control flow.
  DenseSet<const Value*> dependents(ArrayRef<Value*> sources) const;

private:
  DenseMap<const Value*, SmallVector<Use, 2>> uses_;
};

/// The results of the ops that `matches` accepts.
Values results_where(const Block& block, function_ref<bool(const Op&)> matches);

Values block_ids_along(const Block& block, int axis);

/// Calls `visit` with each set of values that a loop or branch makes one variable of.
void for_each_carried(const Op& op, function_ref<void(ArrayRef<Value*>)> visit);

/// The most elements in any tile that threads hold.
int64_t largest_tile(const Block& block);

/// Whether a loop or branch around `op` is steered by one of `values`.
bool is_steered_by(const Op& op, const DenseSet<const Value*>& values);

} // namespace tilejit::codegen
