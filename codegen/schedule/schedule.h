// What follows from a candidate: how each load reaches shared memory, how each product runs, and on
// how many threads. It is made in one go, from a function that it does not change.
#pragma once

#include "analysis/addressing.h"
#include "analysis/uses.h"
#include "request.h"
#include "schedule/annotations.h"
#include "schedule/candidate.h"

namespace tilejit::codegen {

enum class CopyEngine : std::uint8_t { tma, cp_async, stores };

/// How the producer puts one load in a stage.
struct Copy {
  const Op* load;
  CopyEngine engine = CopyEngine::stores;
  SharedLayout layout = {};
  std::optional<Boxes> boxes = {};
  std::string limit = {}; ///< why no better engine does it
  /// Copies fill with zeros, and TMA knows no mask, so the consumers may have to apply them.
  bool leaves_padding = false;
  /// A tile that is larger than a stage goes in pieces, which these index bits tell apart.
  uint32_t piece_bits = 0;
  int dead_bytes = 0; ///< at its end, which nothing writes or reads

  int bytes() const;
};

/// The copies that make up a stage. They lie in one block, and the first is the earliest.
struct Fill {
  SmallVector<Copy, 2> copies;
  bool feeds_product = false;
  int ring = 0;
  const Op* last_reader = nullptr; ///< in that block
  /// The proxy fences that it needs: after the producer's stores, after the acquire, and before the
  /// release.
  bool fences_stores = false, fences_acquire = false, fences_release = false;

  const Block& block() const { return *copies[0].load->parent; }
  int bytes() const;
};

/// Where an instruction finds one of its operands.
struct Operand {
  enum class Place : std::uint8_t { stage, scratch, registers } place = Place::scratch;
  SharedLayout layout = {};
  const Op* load = nullptr; ///< that filled the stage
};

struct ProductPlan {
  Product product;
  std::array<Operand, 2> operands; ///< A and B
  std::string remark;
};

struct Schedule {
  int threads = 0, producer_threads = 0;
  bool alternates = false; ///< two teams of `threads` take tiles in turn
  std::vector<Ring> rings;
  std::vector<Fill> fills;
  DenseMap<const Op*, std::string> unstaged; ///< loads, and why
  DenseMap<const Op*, ProductPlan> products;
  GridPlan grid;
};

Schedule make_schedule(const Function& function, const Request& request, const GridPlan& grid,
                       const Candidate& candidate);

/// The ops that must be copied to just before `anchor` for `values` to be known there, in order.
/// Empty if some cannot be.
std::optional<SmallVector<const Op*>> ops_to_hoist(ArrayRef<Value*> values, const Op& anchor);

/// Beyond this, an accumulator does not fit in the registers of an SM.
constexpr int64_t max_accumulator = 32768;
/// wgmma needs no registers for operands, so half as much again fits, if that much is live.
inline bool fits_registers(const Type& accumulator, const Target& target) {
  return accumulator.size() <= max_accumulator ||
         (target.has_wgmma() && accumulator.rank() == 2 &&
          accumulator.size() == 2 * max_accumulator &&
          2 * accumulator.live_size() <= 3 * max_accumulator);
}

} // namespace tilejit::codegen
