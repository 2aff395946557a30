// How decisions are written into the IR. Passes add these, and the emitter only reads them. Tiles
// also carry a Layout, and shared tiles a SharedLayout.
#pragma once

#include "launch_config.h"
#include "layout/mma_layout.h"
#include "layout/shared_layout.h"

namespace tilejit::codegen {

/// On the kernel's body, and on the producer's: the threads that run it.
struct Team {
  static constexpr char name[] = "team";
  int threads = 0;
  bool is_producer = false;
  bool is_one_lane = false; ///< a producer that only has TMA to start
  int idle = 0;             ///< further threads, since only whole warpgroups give up registers
  int registers = 0;        ///< what each asks for, or 0 to leave them even
  /// The assembler may use all the registers that leave room for this many; 0 lets it choose.
  int blocks_per_sm = 0;
  int most_unrolled = 0; ///< tiles with more elements a thread get real loops
  /// Two teams of consumers take alternate tiles. Each has `scratch_bytes` of its own.
  bool alternates = false;
  int scratch_bytes = 0;

  int thread_bits() const { return log2_of(padded(threads)); }
  int all_threads() const { return threads * (1 + alternates); }
  void fields(ir::Fields& field);
};

/// On a load, store, atomic or cp.async.
struct Access {
  static constexpr char name[] = "access";
  Layout layout;
  int vector = 1;          ///< elements an instruction: the first registers of `layout`
  bool ragged = false;     ///< whether a vector can be partly outside the tensor or the mask
  bool is_shifted = false; ///< whether vectors are cut from the aligned ones around them
  bool read_only = false;
  bool is_reduction = false; ///< an atomic sum that gives no old value
  bool repeats = false;      ///< a write to places that an earlier trip or op has written
  uint32_t aligned_axes = 0; ///< where a tile cannot straddle coordinate 0
  /// For a load: a mask of the registers that it leaves unset, since a `pick` fills them.
  uint64_t skipped = 0;
  static constexpr int most_skipped = 64;
  /// For short rows that pass through scratch as one run of memory: the view's axes that count the
  /// rows and the columns.
  SmallVector<int, 2> dense_axes;
  std::string limit; ///< what kept it from a faster path
  void fields(ir::Fields& field);
};

/// On a pick: for each register of the result, the operand that it comes from, and the register.
struct Picks {
  static constexpr char name[] = "picks";
  SmallVector<int> operands, registers;
  void fields(ir::Fields& field) { field("operands", operands), field("registers", registers); }
};

/// On a load: what it gives past the end of this axis of its view reaches no result.
struct Unpadded {
  static constexpr char name[] = "unpadded";
  int axis = 0;
  void fields(ir::Fields& field) { field("axis", axis); }
};

/// On a copy, store or atomic sum that TMA does.
struct Boxes {
  static constexpr char name[] = "boxes";
  TensorMapPlan map;
  uint32_t inside = 0;     ///< the index bits within one box
  uint32_t between = 0;    ///< those that count boxes
  uint32_t first = 0;      ///< the values of the others
  bool multicasts = false; ///< the two blocks of a cluster take turns to fetch it for both
  int slots = 1;           ///< the boxes that each warp of a store can have on their way out

  /// TMA takes several times as long to pad as to fetch. Along this one of the map's axes, boxes
  /// past the end are left out, and if it is their outermost, the last one `shrinks`.
  int trimmed = -1;
  bool shrinks = false;

  TensorMapPlan last_map() const;
  /// From a box's number to the index of its first element.
  LinearMap corners() const;
  /// The indices of the first elements of the boxes that are live.
  SmallVector<uint32_t> live_corners(const Type& tile) const;
  int bytes_each(DType dtype) const;
  void fields(ir::Fields& field);
};

/// On an mma or wgmma.
struct Product {
  static constexpr char name[] = "product";
  Engine engine = Engine::fma;
  bool exchanged = false;
  MmaLayouts layouts;
  void fields(ir::Fields& field);
};

/// On an op that passes elements through shared memory.
struct Scratch {
  static constexpr char name[] = "scratch";
  int bytes = 0;
  int offset = 0;
  /// For a tile that passes through it: where each element goes. Offsets beyond `bytes` belong to
  /// later rounds.
  LinearMap offsets = {};
  /// For partial results and exchanges between warps: the registers that go in one round.
  int registers_at_once = 0;
  void fields(ir::Fields& field);
};

/// On a reduce in which the other lanes hold only zeros: the bits of the one that counts.
struct OnlyLane {
  static constexpr char name[] = "only_lane";
  uint32_t lane = 0;
  void fields(ir::Fields& field) { field("lane", lane); }
};

/// On a reduce of values and their positions, which ascend with the index. It gives the minimum or
/// maximum that its combiner's first op takes, and the first position of that.
struct FindsPosition {
  static constexpr char name[] = "finds_position";
  Dims weights; ///< what each index bit, up to the last that is folded, adds to a position
  void fields(ir::Fields& field) { field("weights", weights); }
};

/// On a make_ring.
struct Ring {
  static constexpr char name[] = "ring";
  int stage_bytes = 0;
  /// Each kind of copy that any of its fills uses arrives at a stage's barrier on every fill.
  bool by_tma = false, by_cp_async = false, by_stores = false;
  /// Whether a release asks at once about the next stage, which mma.sync gives time to answer.
  bool polls = false;
  /// Whether any copy multicasts, so that a stage must be empty in both blocks.
  bool is_paired = false;
  int stages = 0;
  int offset = 0;
  int barriers = 0; ///< the offset of a "full" and then an "empty" barrier for each stage
  void fields(ir::Fields& field);
};

/// On a loop that pipelining has changed: its trips for each one that the user wrote.
struct Pipelined {
  static constexpr char name[] = "pipelined";
  int peeled = 0, unrolled = 1;
  void fields(ir::Fields& field);
};

/// On the first of some ops that are a function of their own.
struct Section {
  static constexpr char name[] = "section";
  int ops = 0;
  void fields(ir::Fields& field) { field("ops", ops); }
};

/// On an op: what the report should say of it.
struct Remark {
  static constexpr char name[] = "remark";
  std::string text;
  void fields(ir::Fields& field) { field("text", text); }
};

struct Flag {
  void fields(ir::Fields&) {}
};
/// Threads and TMA or wgmma touch the same shared bytes on either side of this op.
struct ProxyFence : Flag {
  static constexpr char name[] = "proxy_fence";
};
/// A convert_layout of a tile that only the owners hold.
struct FromOwners : Flag {
  static constexpr char name[] = "from_owners";
};
/// The loop in which a persistent block takes one tile after another.
struct OverTiles : Flag {
  static constexpr char name[] = "over_tiles";
};
/// A loop that only finishes what the one before it began, and is too short to pipeline.
struct FewTrips : Flag {
  static constexpr char name[] = "few_trips";
};
/// A `map` that is no loop.
struct Unrolled : Flag {
  static constexpr char name[] = "unrolled";
};
/// The first op of a team that needs the kernels before this one to have ended.
struct AwaitsEarlier : Flag {
  static constexpr char name[] = "awaits_earlier";
};
/// A to_fragments that must happen where it stands, to free the registers of its operand.
struct Eager : Flag {
  static constexpr char name[] = "eager";
};

/// A mul of a large tile by a few factors, which a warp leaves out when all of its own are 1.
struct SkipsOnes : Flag {
  static constexpr char name[] = "skips_ones";
};
/// A sum of a mul, whose factors a thread multiplies and adds with one rounding.
struct FusesProduct : Flag {
  static constexpr char name[] = "fuses_product";
};
/// An mma_wait that the assembler must leave below the arithmetic that runs beside its product.
struct AfterWork : Flag {
  static constexpr char name[] = "after_work";
};

/// An atomic that other blocks may be waiting for, which the assembler must not put off.
struct Urgent : Flag {
  static constexpr char name[] = "urgent";
};

/// All of them, for the parser.
ArrayRef<ir::Annotations::Kind> annotation_kinds();

const Team& team_of(const Block& block);
/// The producer's region, or null.
Block* producer_of(const Function& function);
/// That of the threads that hold tiles.
Block& consumers_of(const Function& function);
int threads_launched(const Function& function);
Layout layout_of(const Value* value);
bool runs_on(const Op& op, Engine engine);
inline bool writes_by_tma(const Op& op) {
  return op.opcode != Opcode::copy_async && op.annotations.has<Boxes>();
}

/// The elements that a `map` takes on each trip, so that their instructions overlap.
constexpr int mapped_at_once = 4;

} // namespace tilejit::codegen
