// The state that all parts of emission share: the text so far, and where each value is held.
#pragma once

#include "analysis/uses.h"
#include "emit/index_text.h"
#include "request.h"
#include "schedule/annotations.h"

#include <set>

namespace tilejit::codegen {

/// How the code names a value: an expression that is the same for all of a thread's registers, or
/// an array.
struct Held {
  std::string text;
  /// For an array: from the value's registers to the array's elements.
  std::optional<LinearMap> registers = {};
};

class Emitter {
public:
  Emitter(const Function& function, const Request& request, int cluster);

  template <class... Args> void line(fmt::format_string<Args...> format, Args&&... args) {
    write(fmt::format(format, std::forward<Args>(args)...));
  }
  /// `header {`, what `body` writes, and `}`.
  void block(const std::string& header, function_ref<void()> body, const char* trailer = "");
  /// The header of a loop over registers. Tiles too large for registers get real loops.
  std::string loop(int count, int step = 1, StringRef variable = "r") const;
  std::string sync() const {
    return fmt::format("sync_threads<{}, {}>();", team->threads, barrier_id());
  }
  int barrier_id() const { return team->is_producer ? 2 : team->alternates ? -1 : 1; }
  /// A name that nothing else has.
  std::string fresh(StringRef prefix = "v") { return prefix.str() + std::to_string(next_name_++); }

  void hold(const Value* value, Held held) { held_[value] = std::move(held); }
  const Held& held(const Value* value) const;
  const std::string& scalar(const Value* value) const;
  /// The element in register `r`.
  std::string element(const Value* value, StringRef r = "r") const;
  std::string element(const Value* value, int r) const;
  /// Declares an array for `value`, with its registers in the order of `layout`.
  std::string declare(const Value* value, const Layout& layout);
  std::string declare(const Value* value) { return declare(value, layout_of(value)); }
  /// A new array of `count` elements, set to `initial`, an expression in `r`.
  std::string array(DType dtype, int count, const std::string& initial);
  /// An array that holds `value` in the order of `layout`, copied only if need be.
  std::string array_of(const Value* value, const Layout& layout);
  std::string array_of(const Value* value) { return array_of(value, layout_of(value)); }
  /// The address of an op's scratch.
  static std::string scratch(const Op& op);
  /// Goes before a statement on register `r`, to skip that if it is dead in every thread.
  static std::string if_live(const Type& type, const Layout& layout, StringRef r = "r") {
    return only_if(live_text(type, {{layout.registers, r}}));
  }
  /// The name of the kernel's parameter for this map.
  std::string tensor_map(const TensorMapPlan& map);
  /// The test for the threads that own their elements; "true" if all do.
  static std::string owns(const Layout& layout);

  void emit(const Block& block);
  void emit(ArrayRef<Op*> ops);

  const Request& request;
  const int cluster;
  const Team* team; ///< that runs the code being written
  const Uses uses;
  std::string text;
  /// Definitions that go before the kernel: generated instructions, and users' functions.
  std::set<std::string> instructions;
  std::string foreign_functions;
  /// What the text has named so far, and so the kernel must be given.
  std::vector<TensorMapPlan> tensor_maps;
  mutable DenseSet<const Value*> named_inputs;

private:
  void write(const std::string& line);
  void emit(const Op& op);
  void finish_loads();

  DenseMap<const Value*, Held> held_;
  SmallVector<const Op*> unfinished_loads_;
  Location commented_;
  int indent_ = 1;
  int next_name_ = 0;
};

/// The mask tells NVRTC the range, so that it drops what is dead in every thread.
inline void declare_tid(Emitter& out, int first_thread) {
  out.line("const int tid = {} & {};",
           first_thread ? fmt::format("(threadIdx.x - {})", first_thread) : "threadIdx.x",
           padded(out.team->threads) - 1);
}

inline int registers_of(const Value* value) { return layout_of(value).size(); }
std::string literal(ir::Bits bits, DType dtype);
std::string cast_text(const std::string& x, DType from, DType to);
/// One of the ops from `add` on.
std::string arithmetic_text(Opcode opcode, DType dtype, ArrayRef<std::string> operands,
                            ir::MathMode mode = {});

/// A copy between the array of a tile and a shared layout.
struct SharedTransfer {
  enum Direction { load, store } direction;
  Type type;
  std::string array;
  Layout layout;
  LinearMap offsets;
  std::string base;
  /// Only 2^register_bits registers are moved, those numbered from `chunk` times as many.
  int register_bits = layout.registers.bits();
  std::string chunk = {};
  /// Offsets from here on belong to later rounds, and `round` says which is under way.
  uint32_t round_bytes = 0;
  bool only_owners = false;
};
void emit_transfer(Emitter& out, const SharedTransfer& transfer);
/// Writes a tile, each element by its owner.
void write_shared(Emitter& out, const Value* tile, const LinearMap& offsets,
                  const std::string& base);
/// The address for register `r` of a thread, in one chunk of its registers.
std::string shared_address(const std::string& base, const LinearMap& registers,
                           const LinearMap& threads, const LinearMap& chunks = {},
                           StringRef chunk = "");

/// How far along `axis` the bits of `variable` move an element.
std::string distance_text(const ir::Window& window, int axis, const LinearMap& map,
                          StringRef variable);
/// Their product, in 64 bits.
std::string offset_text(const std::string& coordinate, const std::string& stride);
/// Declares `address(r)` and `inside(r)` for the registers of an access.
void emit_addressing(Emitter& out, const MemoryOp& access, const Access& plan);
/// Declares `end`, the address after the view's last element.
void emit_end(Emitter& out, const ir::TensorView& view);
/// The header of a loop over a thread's live vectors.
std::string each_vector(const Emitter& out, const MemoryOp& access);

/// From a register of the accumulator to the first register of the fragment that its instruction
/// needs.
LinearMap fragment_map(const Layout& accumulator, const LinearMap& onto, const Layout& operand,
                       int within_instruction);
/// The words of those fragments, for register `r` and `step`.
std::string fragment_words(Emitter& out, const Value* fragments, const LinearMap& first,
                           int step_bits);

void emit_on_pairs(Emitter& out, const Op& op);
void emit_elementwise(Emitter& out, const Op& op);
void emit_map(Emitter& out, const Op& op);
void emit_pick(Emitter& out, const Op& op);
void emit_iota(Emitter& out, const Op& op);
void emit_control(Emitter& out, const Op& op);
/// Neighbouring ops, as a function of their own.
void emit_section(Emitter& out, ArrayRef<Op*> ops);
void emit_global_access(Emitter& out, const Op& op);
void emit_atomic(Emitter& out, const Op& op);
/// A load of shifted vectors is in two halves, so that several can be on their way at once.
void start_shifted_load(Emitter& out, const Op& op);
void finish_shifted_load(Emitter& out, const Op& op);
void emit_rearrange(Emitter& out, const Op& op);
void emit_take(Emitter& out, const Op& op);
void emit_histogram(Emitter& out, const Op& op);
void emit_to_shared(Emitter& out, const Op& op);
void emit_read_shared(Emitter& out, const Op& op);
void emit_reduce(Emitter& out, const Op& op);
void emit_cluster_reduce(Emitter& out, const Op& op);
void emit_scan(Emitter& out, const Op& op);
void emit_butterfly(Emitter& out, const Op& op);
void emit_sort_step(Emitter& out, const Op& op);
void emit_mma(Emitter& out, const Op& op);
void emit_to_fragments(Emitter& out, const Op& op);
void emit_to_token(Emitter& out, const Op& op);
void emit_wgmma(Emitter& out, const Op& op);
void emit_mma_wait(Emitter& out, const Op& op);
void emit_specialize(Emitter& out, const Op& op);
void emit_turn(Emitter& out, const Op& op);
void emit_ring_op(Emitter& out, const Op& op);
/// What a copy by TMA brings, as an expression.
std::string bytes_loaded(Emitter& out, const Op& op);
void emit_tma_load(Emitter& out, const Op& op);
void emit_tma_store(Emitter& out, const Op& op);
void emit_print(Emitter& out, const Op& op);
void emit_assert(Emitter& out, const Op& op);

} // namespace tilejit::codegen
