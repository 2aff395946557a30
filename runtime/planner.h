// From a launch's exact sizes to the kernels that run. Most programs have one for all sizes. For a
// product or a long sum, the compiler's Tiler picks among several.
#pragma once

#include "backend.h"
#include "schedule/palette.h"
#include "variant.h"

#include <atomic>
#include <map>

namespace tilejit::runtime {

/// A variant, and once it has been compiled, what runs it.
struct Runnable {
  std::shared_ptr<Variant> variant;
  std::mutex preparing = {};
  std::atomic<bool> is_ready = false;
  std::unique_ptr<detail::Executable> executable = {};
};

/// Kernels that run before a launch's own. Each member is a mask of arguments.
struct Preamble {
  uint64_t misaligned = 0; ///< those to copy into aligned rows
  uint64_t scanned = 0;    ///< as in codegen::Scan
  explicit operator bool() const { return misaligned || scanned; }
};

struct Plan {
  /// Two where blocks share a loop's trips.
  SmallVector<Runnable*, 2> kernels;
  int shares = 1;
  /// Where each partial result starts in the workspace, and then where the last ends.
  SmallVector<size_t, 3> offsets = {};
  /// If there is one, the launch should be made `after_preamble` instead.
  Preamble preamble = {};
  /// The grid of the kernels, where that is not the launch's.
  std::optional<std::array<int64_t, 3>> unflattened = {};

  void launch(detail::Backend& backend, void* stream, Launch launch) const;
};

class Planner {
public:
  Planner(std::shared_ptr<Variant> written, std::shared_ptr<codegen::Palettes> palettes);
  ~Planner();

  /// As the source has it.
  Variant& written() const { return *as_written_.variant; }
  Plan as_written() { return {{&as_written_}}; }
  /// Its kernels live as long as the planner.
  Plan plan_for(const Launch& launch);
  /// A single kernel that suits these sizes, and is right for any.
  std::shared_ptr<Variant> portable_for(const Launch& launch);

private:
  struct Choices;
  struct Flat;
  Plan plan(Choices& choices, const Launch& launch, bool portable);

  Runnable as_written_;
  std::shared_ptr<codegen::Palettes> palettes_;
  std::unique_ptr<Choices> choices_;
  std::unique_ptr<Flat> flat_;
};

} // namespace tilejit::runtime
