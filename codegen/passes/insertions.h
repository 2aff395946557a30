// For passes that decide where ops go while looking at the whole function, and add them afterwards.
#pragma once

#include "common.h"

namespace tilejit::codegen {

class Insertions {
public:
  explicit Insertions(Function& function) : function_(function) {}

  Builder before(const Op& op) { return at(before_, op); }
  Builder after(const Op& op) { return at(after_, op); }

  void apply() {
    ir::rewrite(function_, [&](Rewriter& b, Op& op) {
      const auto append = [&](const Block* waiting) {
        for (Op* added : waiting ? ArrayRef<Op*>(waiting->ops) : ArrayRef<Op*>()) b.append(*added);
      };
      append(before_.lookup(&op));
      b.keep(op);
      append(after_.lookup(&op));
    });
  }

private:
  Builder at(DenseMap<const Op*, Block*>& side, const Op& op) {
    Block*& block = side[&op];
    if (!block) block = function_.new_block();
    return {function_, *block, op.at};
  }

  Function& function_;
  DenseMap<const Op*, Block*> before_, after_;
};

} // namespace tilejit::codegen
