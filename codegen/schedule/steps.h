// The steps of `make_schedule`, in order. Each fills in a part of the schedule from those before.
#pragma once

#include "analysis/positions.h"
#include "schedule/schedule.h"

namespace tilejit::codegen {

/// A product's operand that is a load, perhaps reshaped, transposed or broadcast.
struct LoadedOperand {
  const Op* product;
  int position;
  const Op* load;
  LinearMap to_load;
  bool is_rounded; ///< from f32 to tf32, which TMA can do
};

/// What the steps know of the kernel.
struct Survey : Request {
  Survey(const Function& function, const Request& request, const Candidate& candidate);
  /// The operands that `load` is, in program order.
  ArrayRef<LoadedOperand> operands_from(const Op& load) const;

  bool alternates() const { return tiling.alternates && candidate.may_alternate; }

  const Function& function;
  Candidate candidate;
  MemoryAnalysis memory;
  Uses uses;
  Positions positions;
  SmallVector<const Op*> products;
  DenseMap<const Op*, SmallVector<LoadedOperand, 1>> loaded_operands;
};

/// Which loads are staged, and which of them together.
void choose_fills(const Survey& survey, Schedule& schedule);
/// The engine and the layout of each copy.
void choose_copies(const Survey& survey, Schedule& schedule);
/// Each product's instruction, and where its operands are.
void choose_engines(const Survey& survey, Schedule& schedule);
/// The threads, and with them each product's layouts.
void choose_threads(const Survey& survey, Schedule& schedule);
/// Which fills take turns in one ring, and the fences that they need.
void choose_rings(const Survey& survey, Schedule& schedule);

} // namespace tilejit::codegen
