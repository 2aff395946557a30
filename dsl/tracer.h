// Turns assignments to C++ variables into SSA while a kernel's body runs, once.
//
// Each Tile or View owns a slot. A slot has a value in the scope that declared it, and each open
// region inside that scope may bind it to another. Reading a slot in a loop makes it an argument of
// the loop; closing the loop carries the slots that changed and forwards the rest.
#pragma once

#include "callers.h"
#include "widen.h"

#include <llvm/ADT/MapVector.h>

namespace tilejit::dsl {

using Slot = uint32_t;

/// What a slot holds. `trouble` says why when there is no value.
struct Content {
  ir::Value* value = nullptr;
  const char* trouble = "has no value yet";
};

struct Binding {
  Content content;
  ir::Value* argument = nullptr; ///< of the loop, if the slot was read there before any write
  ir::Value* initial = nullptr;
};

/// What an early exit leaves. Each includes those before it.
enum class Leave : std::uint8_t { nothing, trip, loop, kernel };

/// A place in a region after which nothing may run, unless `stays` holds.
struct Exit {
  size_t position;
  ir::Value* stays;
  Location at;
  llvm::MapVector<Slot, ir::Value*> values = {}; ///< of the region's bindings, at that place
};

struct Scope {
  ir::Block* block;
  int id;
  llvm::MapVector<Slot, Binding> bindings = {};
  Slot first_slot = 0;
  bool changes_container = false; ///< a variable from outside was destroyed or moved unseen
  std::vector<Exit> exits = {};
  Leave farthest = Leave::nothing;
};

class Tracer {
public:
  /// It is this thread's active tracer for as long as it lives.
  explicit Tracer(ir::Function& function);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  /// Null outside a kernel's body.
  static Tracer* active();
  static Tracer& current(Location at);
  /// Appends to the innermost open region.
  ir::Builder builder(Location at);
  void finish();

  Slot declare(Content content);
  Content read(Slot slot);
  /// Returns the slot that the variable owns from now on.
  Slot write(Slot slot, Content content);
  /// The slot for a variable that is move-constructed from `source`.
  Slot move_from(Slot source);
  void destroy(Slot slot);
  /// Whether it was declared outside the innermost open region.
  bool is_outer(Slot slot) const;
  void note_copy(Slot slot, Location at) { callers.copied(slot, at, *scopes_.back().block); }
  void note_container_change() { scopes_.back().changes_container = true; }

  /// Sums of narrow integers and tiles of 64-bit host integers were once narrower. After one of
  /// them, an integer that is wider than its place gets a notice, where it would get an error.
  void note_grown_type(Location at) { grown_at_ = at; }
  /// `value` as a `dtype` if that rule lets it be, and otherwise unchanged.
  ir::Value* reconciled(ir::Builder b, ir::Value* value, DType dtype) const;

  /// Starts a new region of `op`, which is appended when its last region closes.
  ir::Block& open(ir::Op& op);
  void close_loop();
  Scope close_branch();
  void join_branches(const Scope& then, const Scope& otherwise);
  void close_combiner();
  void leave(Leave what, ir::Value* condition, Location at);
  /// Leaves a traced loop that a native `break` or `return` jumped out of.
  void abandon_loop() noexcept;

  const uint64_t id;
  ir::Function& function;
  ir::Values parameters;
  Callers callers;
  HostNumbers host_numbers;
  DenseMap<std::pair<const char*, int>, int> products; ///< how many each line has made

private:
  static constexpr Slot none = ~Slot{0};
  struct Variable {
    Content content;
    int depth, scope;
    /// A variable that was moved inside a region, as a growing vector moves them, still stands for
    /// the one outside: `heir` and `origin` link the two until the original is assigned again.
    Slot heir = none, origin = none;
    bool is_destroyed = false;
  };

  bool is_alive(Slot slot) const;
  Slot inherited(Slot slot) const;
  Slot resolve(Slot slot) const;
  Content read_at(Slot slot, int depth);
  void bind(Slot slot, Content content);
  Scope pop();
  void check_containers(const Scope& scope) const;
  static void check_merge(const ir::Op& region, const ir::Value* before, const ir::Value* after);
  void add_exit(Leave what, ir::Value* stays, Location at);
  /// Goes on with an exit from the region that has just closed.
  void pass_on_exit(Leave what, Location at);
  ir::Value* on_entry(Slot slot, Binding& binding);
  void guard_exits();
  void guard_trip();
  void defer(Location at, const char* message) noexcept;

  Tracer* outer_;
  std::vector<Scope> scopes_;
  std::vector<Variable> variables_;
  int scopes_opened_ = 0;
  Slot leaving_ = none; ///< a hidden variable, which holds a `Leave`
  /// A mistake noticed in a destructor, which cannot throw.
  const char* deferred_ = nullptr;
  Location deferred_at_, grown_at_;
};

} // namespace tilejit::dsl
