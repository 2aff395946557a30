// The IR: structured SSA over tiles.
//
// Each extent is padded to a power of two, so that an element's index is a string of bits and each
// axis owns a run of them. Most of the compiler reasons about those bits rather than about axes:
//
//     shape [3, 8]      index bit  4  3 | 2  1  0
//                       axis       0  0 | 1  1  1
//
// A reshape leaves the bits alone, a permutation reorders them, a broadcast adds some and a
// reduction removes some.
//
// Indices 24 to 31 lie beyond the shape, and are *dead*. They may hold anything, and no access,
// reduction or product sees them. A reshape may change which are dead.
#pragma once

#include "ir/annotation.h"
#include "ir/number.h"
#include "tilejit/cuda_function.h"
#include "tilejit/elementwise.h"
#include "tilejit/memory.h"

#include <llvm/Support/Allocator.h>

#include <memory>
#include <variant>

namespace tilejit::ir {

enum class Opcode : std::uint8_t {
#define OP(name, kind) name,
#include "ir/opcodes.def"
};

enum class OpKind : std::uint8_t {
  pure,
  elementwise,
  rearrange,
  read,   ///< may be dropped if unused, but not moved or shared
  effect, ///< always stays
  control
};

ArrayRef<StringRef> opcode_names();
const char* name_of(Opcode opcode);
OpKind kind_of(Opcode opcode);
/// An elementwise op whose operands have one type, and which takes a MathMode.
bool is_arithmetic(Opcode opcode);
bool is_comparison(Opcode opcode);
/// An elementwise op that is an instruction or a few, and not a function of CUDA's math library or
/// of the user. Its result is the same on every device.
bool is_primitive(Opcode opcode);

using Dims = SmallVector<int64_t, 4>;

struct Type {
  /// Those from `shared` on belong to code generation: see machine_opcodes.def.
  enum class Kind : std::uint8_t {
    tile,
    pointer,
    tensor_view,
    partition_view,
    shared,
    fragments,
    token,
    ring,
    stage
  };
  static constexpr StringRef kind_names[] = {"tile",           "pointer", "tensor_view",
                                             "partition_view", "shared",  "fragments",
                                             "token",          "ring",    "stage"};

  DType dtype = i32;
  Dims shape = {}; ///< a tensor view has -1 for each axis
  Kind kind = Kind::tile;

  int rank() const { return count_of(shape); }
  /// Dead elements count too.
  int64_t size() const;
  int64_t bytes() const { return size() * size_of(dtype); }
  /// The number of bits in an element's index.
  int bits() const { return log2_of(size()); }
  /// The lowest index bit of `axis`.
  int first_bit(int axis) const;
  /// The index bits of `axis`, as a mask.
  uint32_t axis_mask(int axis) const {
    return uint32_t(padded(shape[axis]) - 1) << first_bit(axis);
  }
  int64_t coordinate(uint32_t index, int axis) const {
    return (index & axis_mask(axis)) >> first_bit(axis);
  }

  int64_t live_size() const;
  bool has_dead() const { return live_size() != size(); }
  bool is_live(uint32_t index) const;
  /// The index bits that have no say in whether an element is live.
  uint32_t whole_bits() const;

  bool is_scalar() const { return kind == Kind::tile && shape.empty(); }
  /// A tile with axes, which threads hold parts of.
  bool is_distributed() const { return kind == Kind::tile && !shape.empty(); }
  Type with(DType other) const { return {other, shape, kind}; }
  Type with(Kind other) const { return {dtype, shape, other}; }
  std::string text() const;
  bool operator==(const Type&) const = default;
};

struct MathMode {
  static constexpr StringRef rounding_names[] = {"nearest", "zero", "down", "up"};

  Rounding rounding = Rounding::nearest;
  bool approx = false;
  bool flush_to_zero = false;
  bool propagate_nan = false;
  bool operator==(const MathMode&) const = default;
};

/// A constant, or a load's padding.
struct Literal {
  Bits bits;
  bool operator==(const Literal&) const = default;
};

struct Divisor {
  int64_t value;
  bool operator==(const Divisor&) const = default;
};

struct GridAxis {
  int axis;
  bool operator==(const GridAxis&) const = default;
};

/// A position among the kernel's parameters.
struct Parameter {
  int position;
  bool operator==(const Parameter&) const = default;
};

struct IndexBits {
  uint32_t mask;
  bool operator==(const IndexBits&) const = default;
};

/// How many asynchronous products may still be running after a wait.
struct Pending {
  int count;
  bool operator==(const Pending&) const = default;
};

struct Weights {
  Dims of_bit;
  bool operator==(const Weights&) const = default;
};

struct Permutation {
  SmallVector<int> axes;
  bool operator==(const Permutation&) const = default;
};

struct ScanAxis {
  int axis;
  bool reverse;
  bool operator==(const ScanAxis&) const = default;
};

/// Where a tile's elements lie in a tensor view. Along view axis `a`, element `i` lies at
/// index[a] * steps[a], plus the distances of those bits of `i` that move along `a`.
struct Window {
  struct Move {
    int axis = 0;
    int64_t distance = 0; ///< 0 where only a tile of indices tells elements apart, as in a gather
    bool operator==(const Move&) const = default;
  };
  SmallVector<Move> moves; ///< one an index bit
  Dims steps;              ///< one a view axis

  /// How far along `axis` the element with this index lies from the tile's first.
  int64_t offset(int axis, uint32_t index) const;
  /// The elements covered along `axis`, from first to last.
  int64_t span(int axis) const { return offset(axis, ~0U) + 1; }
  bool operator==(const Window&) const = default;
};

struct Atomic {
  enum class Kind : std::uint8_t { add, min, max, bit_and, bit_or, bit_xor, xchg, cas, load };
  static constexpr StringRef kind_names[] = {"add", "min",  "max", "and", "or",
                                             "xor", "xchg", "cas", "load"};
  static constexpr StringRef order_names[] = {"relaxed", "acquire", "release", "acq_rel"};
  static constexpr StringRef scope_names[] = {"block", "device", "system"};

  Kind kind;
  MemoryOrder order;
  MemoryScope scope;

  const char* name() const { return kind_names[static_cast<int>(kind)].data(); }
  /// What combines the old value with the new. Not for `xchg`, `cas` and `load`.
  Opcode combiner() const;
  bool acquires() const { return order == MemoryOrder::acquire || order == MemoryOrder::acq_rel; }
  bool releases() const { return order == MemoryOrder::release || order == MemoryOrder::acq_rel; }
  bool operator==(const Atomic&) const = default;
};

/// An annotation of a load or store.
struct CacheHint {
  static constexpr char name[] = "cache";
  Eviction eviction = Eviction::normal;
  void fields(Fields& field) { field("evict", eviction, {"normal", "first", "last"}); }
};

struct Text {
  std::vector<std::string> pieces;
  bool operator==(const Text&) const = default;
};

using ForeignFunction = std::shared_ptr<const detail::ForeignFunction>;
using Attribute =
    std::variant<std::monostate, Literal, Divisor, GridAxis, Parameter, IndexBits, Pending,
                 MathMode, Weights, Permutation, ScanAxis, Window, Atomic, Text, ForeignFunction>;

struct Op;
struct Block;

struct Value {
  Type type;
  Op* def = nullptr;            ///< null for a block's argument
  Block* owner = nullptr;       ///< set for a block's argument
  Value* replacement = nullptr; ///< uses move there when `rewrite` next meets them
  Annotations annotations = {};

  Block* block() const;
  /// Its position among the results of its op, or the arguments of its block.
  int position() const;
  /// The op that defines it, if that has this opcode.
  Op* defined_by(Opcode opcode) const;
  /// The bits of a constant.
  std::optional<Bits> constant() const;
  /// The line that computed it.
  Location location() const;
};

using Values = SmallVector<Value*, 4>;

struct Op {
  Opcode opcode;
  Location at;
  Values operands = {};
  SmallVector<Value*, 1> results = {};
  SmallVector<Block*, 2> regions = {};
  Attribute attribute = {};
  Block* parent = nullptr;
  Location caller = {}; ///< if `at` is in a helper function: the line that called it, where known
  Annotations annotations = {};

  OpKind kind() const { return kind_of(opcode); }
  Value* result() const { return results.front(); }
  Block& body() const { return *regions.front(); }
  template <class T> const T& get() const { return std::get<T>(attribute); }
  template <class T> T& get() { return std::get<T>(attribute); }
  MathMode mode() const;

  bool is_loop() const { return opcode == Opcode::for_loop || opcode == Opcode::do_while; }
  bool has_combiner() const {
    return opcode == Opcode::reduce || opcode == Opcode::scan || opcode == Opcode::cluster_reduce;
  }
  /// The trip count or condition of a loop or branch; null for any other op.
  Value* control() const;
  /// Free to move, share and drop.
  bool is_pure() const { return kind() <= OpKind::rearrange; }
  /// Whether it is somewhere inside the regions of `outer`.
  bool is_inside(const Op& outer) const;
  /// Itself, or the op around it, that is directly in `block`.
  const Op& ancestor_in(const Block& block) const;
  /// The innermost loop around it, or null.
  Op* enclosing_loop() const;
};

struct Block {
  Values arguments;
  std::vector<Op*> ops;
  Values yields;
  Op* parent = nullptr;
  Annotations annotations;

  /// Whether `other` is this block or lies inside it.
  bool contains(const Block* other) const;
};

/// What a launch passes for one argument of the function's body.
struct Input {
  /// `shares` counts the blocks that share a loop's trips. Their partial results go to further
  /// pointers, which follow the kernel's own parameters. A list has the pointer of its first
  /// tensor, its length as an extent, and the address of its `table`.
  enum class Kind : std::uint8_t { pointer, extent, stride, scalar, num_blocks, shares, table };
  Kind kind;
  int argument = 0; ///< the position among the kernel's parameters
  int axis = 0;

  /// "arg0_stride1"
  std::string name() const;
};

/// A kernel. It owns all its nodes, including those that passes have unlinked.
class Function {
public:
  Function(std::string name, Location at) : name(std::move(name)), at(at), body(new_block()) {}

  Block* new_block(Op* parent = nullptr);
  Op* new_op(Opcode opcode, Location location);
  Value* add_result(Op& op, Type type);
  Value* add_argument(Block& block, Type type);
  Value* add_input(Input input, Type type);
  Value* find_input(Input::Kind kind, int argument, int axis) const;
  /// The input that `value` is, or null.
  const Input* input_of(const Value* value) const;
  /// A copy of `text` that lives as long as the function.
  const char* keep(StringRef text);
  int ops_created() const { return ops_created_; }

private:
  llvm::SpecificBumpPtrAllocator<Value> values_;
  llvm::SpecificBumpPtrAllocator<Op> ops_;
  llvm::SpecificBumpPtrAllocator<Block> blocks_;
  llvm::BumpPtrAllocator strings_;
  int ops_created_ = 0;

public:
  std::string name;
  Location at;
  Block* body;
  std::vector<Input> inputs; ///< one for each argument of `body`
};

/// Visits ops in program order, each before the ops of its regions.
void walk(const Block& block, function_ref<void(Op&)> visit);
bool contains_op(const Block& block, function_ref<bool(const Op&)> matches);
bool contains_op(const Block& block, Opcode opcode);
/// Visits the operands of `op` and every use inside its regions.
void for_each_use(const Op& op, function_ref<void(Value*)> visit);

/// For each index bit of the result of a rearranging op, the operand's bit, or -1 if it has none.
SmallVector<int> source_bits(const Op& op);

} // namespace tilejit::ir
