// Finds the line of a kernel's body that called a helper function, without debug information.
//
// A Tile or View that is passed by value is copied at the caller's line, and lives just as long as
// the call. So what is traced meanwhile, above that line or in another file, is the helper's. A
// copy that sees tracing go on below its line was only a local variable.
#pragma once

#include "ir/ir.h"

namespace tilejit::dsl {

class Callers {
public:
  /// Copies in other files are those of libraries, or of the helpers themselves.
  explicit Callers(Location kernel) : file_(kernel.file ? kernel.file : "") {}

  /// The next ops will go into `block`.
  void copied(uint32_t slot, Location at, const ir::Block& block);
  void reached(Location at);
  /// Sets `caller` on the ops that were traced during the copy's life.
  void destroyed(uint32_t slot);
  /// The call that led to an exception from `at`, once that has left the kernel's body.
  Location of_exception(Location at) const {
    return leads_to(unwound_, at) ? unwound_ : Location{};
  }

private:
  struct Copy {
    uint32_t slot;
    Location at;
    const ir::Block* block;
    size_t first_op;
  };

  bool is_here(Location at) const { return at.file && file_ == at.file; }
  bool leads_to(Location call, Location at) const { return !is_here(at) || at.line < call.line; }

  StringRef file_;
  SmallVector<Copy> copies_; ///< at most one a line
  Location unwound_;
};

} // namespace tilejit::dsl
