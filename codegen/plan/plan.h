// Everything decided about a kernel besides its IR. Passes fill it in; emission only reads it.
#pragma once

#include "launch_config.h"
#include "layout/mma_layout.h"
#include "layout/shared_layout.h"
#include "request.h"

namespace tilejit::codegen {

/// A tile that TMA moves, as boxes.
struct BoxPlan {
  int tensor_map = 0;
  uint32_t inside = 0; ///< the index bits within one box
  int bytes = 0;
};

enum class Path : std::uint8_t { plain, cp_async, tma };

struct AccessPlan {
  Path path = Path::plain;
  Layout layout;
  int vector = 1; ///< elements an instruction: the first registers of `layout`
  int vector_axis = -1;
  bool ragged = false;     ///< whether a vector can be partly outside the tensor or the mask
  bool is_shifted = false; ///< whether vectors are cut from the aligned ones around them
  bool read_only = false;
  uint32_t aligned_axes = 0; ///< where a tile cannot straddle coordinate 0
  BoxPlan boxes;
  /// For a TMA store: each warp's box in shared memory, and how many it has.
  LinearMap staging;
  int staging_slots = 0;
  std::string limit;
};

/// Buffers that the producer fills and the consumers drain, in turn.
struct Ring {
  SwizzledTile tile;
  AccessPlan fill;
  bool in_loop = false;
  int stage_bytes = 0;
  int stages = 1;
  int offset = 0;
  int barriers = 0; ///< the offset of a "full" and then an "empty" barrier for each stage
  /// The ring whose barriers stand for this one's too. Only the first fill of such a group waits
  /// for an empty stage.
  std::optional<int> leader = {};
  bool opens_stage = true;
  /// The ring whose buffers and barriers this one uses, taking `stage_bytes` of its tile at a time.
  std::optional<int> lender = {};
};

struct MmaPlan {
  MmaShape shape;
  MmaLayouts layouts;
  /// The value whose registers the result takes over: its accumulator, or a carried value. If null,
  /// it gets new ones.
  const Value* home = nullptr;
};

/// Shared memory that one op uses.
struct Scratch {
  int bytes = 0;
  int offset = 0;
  /// For a tile that passes through it: where each element goes. Offsets beyond `bytes` belong to
  /// later rounds.
  LinearMap offsets = {};
  /// For partial results and exchanges between warps: the registers that go in one round.
  int registers_at_once = 0;
};

/// The elements that a `map` takes on each trip, so that their instructions overlap.
constexpr int mapped_at_once = 4;

struct Plan : Request {
  explicit Plan(const Request& request) : Request(request) {}

  GridPlan grid;
  int threads = 0;          ///< those that hold tiles
  int producer_threads = 0; ///< those that fill rings; they follow the others
  /// The registers that each side of a specialised kernel asks for, or 0 to leave them even.
  int producer_registers = 0, consumer_registers = 0;
  /// Whether the assembler should rather use every register than fit another block on the SM.
  bool is_register_bound = false;
  /// Tiles with more elements a thread get real loops, and so live in local memory.
  int most_unrolled = 0;
  /// Whether the kernel is cut into functions. No wgmma may run across a call, so each is
  /// then waited for at once.
  bool is_cut = false;
  /// Runs of ops that are functions of their own: the first of each, and how many it has.
  DenseMap<const Op*, int> sections;
  int shared_bytes = 0;

  DenseMap<const Value*, Layout> layouts;
  DenseMap<const Value*, SwizzledTile> shared_tiles;
  DenseMap<const Op*, AccessPlan> accesses;
  DenseMap<const Op*, MmaPlan> mmas;
  DenseMap<const Op*, Scratch> scratch;
  std::vector<Ring> rings;
  std::vector<TensorMapPlan> tensor_maps;
  std::vector<std::string> decisions;

  bool uses(Engine engine) const {
    return llvm::any_of(llvm::make_second_range(mmas),
                        [&](const MmaPlan& mma) { return mma.shape.engine == engine; });
  }
  bool is_wgmma(const Op& op) const {
    return op.opcode == Opcode::mma && mmas.find(&op)->second.shape.engine == Engine::wgmma;
  }
  int thread_bits() const { return log2_of(threads); }
  Layout layout_of(const Value* value) const {
    return value->type.size() == 1 ? Layout::scalar(thread_bits()) : layouts.lookup(value);
  }
  const AccessPlan& access_of(const Op& op) const {
    return op.opcode == Opcode::ring_fill ? rings[op.get<ir::Count>().value].fill
                                          : accesses.find(&op)->second;
  }
  template <class... Args> void note(fmt::format_string<Args...> format, Args&&... args) {
    decisions.push_back(fmt::format(format, std::forward<Args>(args)...));
  }
};

} // namespace tilejit::codegen
