// Who has touched each byte of a block's shared memory, to find races and missing proxy fences.
#pragma once

#include "host/clocks.h"

#include <string>

namespace simulated {

/// Reads, then writes. The last of each are in the async proxy; cp.async is not. An atomic is
/// kept as a read, since several need no order, but one that plain reads must be ordered with.
enum class Access { atomic, read, wgmma, tma_store, write, barrier_init, cp_async, tma_load };

struct Event {
  Access access;
  int thread; ///< that made it or started it
  Stamp stamp;
  unsigned earlier_read = 0;
  bool operator==(const Event&) const = default;
};

class Shadow {
public:
  explicit Shadow(int bytes) : cells_(bytes) {}

  /// Each returns the fault, or nothing. `by` is the thread that makes or starts the access.
  std::string record(unsigned offset, int bytes, Event event, const Observer& by);
  std::string use_barrier(unsigned offset, const Event& event, const Observer& by) const;

private:
  /// The last write, and the newest of the reads since, as places in `events_`; 0 for none.
  struct Cell {
    unsigned write = 0, read = 0;
    bool operator==(const Cell&) const = default;
  };

  std::vector<Cell> cells_;
  std::vector<Event> events_{1};
};

} // namespace simulated
