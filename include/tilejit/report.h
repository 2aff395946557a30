// What the compiler made of a kernel, and why.
#pragma once

#include "tilejit/error.h"

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace tilejit {

/// One load, store or atomic. Counts are for one execution by the first CUDA block.
struct AccessReport {
  Location location;
  std::string kind; ///< "load", "store" or "atomic"
  int argument = 0; ///< the tensor's position among the kernel's arguments
  std::string path; ///< "plain", "cp.async" or "TMA"
  int vector_bytes = 0;
  std::int64_t requests = 0;   ///< warp-wide instructions, or TMA boxes
  std::int64_t sectors = 0;    ///< 32-byte sectors, summed over the requests
  std::int64_t bytes_used = 0; ///< distinct bytes asked for, summed over the requests
  std::string limit;           ///< what kept it from a faster path; empty if nothing did
  Location caller;           ///< if `location` is in a helper: the line that called it, where known
  std::int64_t elements = 0; ///< of the tile
  std::string name;          ///< from `Call::named`, or "a temporary"; else empty
};

/// An operation whose elements pass from thread to thread through shared memory.
struct ExchangeReport {
  Location location;
  std::string kind; ///< "a layout conversion", "a reduction" and so on
  int bytes = 0;    ///< of shared memory
};

struct Report {
  std::string kernel;
  std::string target;
  int threads = 0;
  int elements_per_thread = 0; ///< of the largest tile
  int registers = 0;
  int spill_bytes = 0; ///< stored, summed over the kernel's functions
  int shared_bytes = 0;
  int blocks_per_sm = 0;
  std::string limited_by; ///< "threads", "registers", "shared memory" or "block slots"
  int blocks_by_threads = 0;
  int blocks_by_registers = 0;
  int blocks_by_shared = 0;
  std::vector<AccessReport> accesses;
  std::vector<Location> conversions;  ///< layout conversions that go through shared memory
  std::vector<std::string> decisions; ///< regrouping, tensor cores and pipelining
  std::vector<std::string> warnings;  ///< from the assembler
  std::vector<ExchangeReport> exchanges;
  int local_bytes = 0; ///< of a thread's stack: spills, and tiles that registers cannot hold
  /// False where NVRTC gives only PTX. Registers, spills and local memory are then unknown, and 0.
  bool is_assembled = true;
  Location called_at;                 ///< where the grid was written
  std::vector<Report> earlier, later; ///< the other kernels of a Call

  std::string text() const;
};

std::ostream& operator<<(std::ostream& out, const Report& report);

} // namespace tilejit
#pragma GCC visibility pop
