// Values that are built up by one associative operation, and so may be built up in any order.
#pragma once

#include "analysis/uses.h"

namespace tilejit::codegen {

struct Combiner {
  Opcode opcode;
  ir::MathMode mode = {};

  /// That of a reduction or scan whose region is a single such op.
  static std::optional<Combiner> of(const Op& op);
  /// That of a loop's carried value, if each trip only folds things into it. A product adds.
  static std::optional<Combiner> of(const Op& loop, int carried, const Uses& uses);

  /// That of an atomic whose old value nothing uses. Empty for any other op.
  static std::optional<Combiner> of_unread_atomic(const Op& op, const Uses& uses);

  /// The value that changes no other.
  ir::Bits identity(DType dtype) const;
  bool operator==(const Combiner&) const = default;
};

/// What a block leaves of one carried value when it makes only some of a loop's trips.
struct Partial {
  Combiner combiner;
  /// The loop's result; or its reduction, if that is all that is wanted of it and is of one kind.
  Value* value;
};
/// One for each carried value. Empty unless the loop's trips may be shared among blocks, which
/// also takes that nothing is written until it ends.
SmallVector<Partial> partials_of(const Op& loop, const Uses& uses);

} // namespace tilejit::codegen
