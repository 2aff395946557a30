// Threads, barriers and ordinary memory.
#include "host/simulator.h"

#include <cfenv>
#include <cstring>

namespace simulated {

namespace tj = tilejit;

void Simulator::run(const std::function<void()>& kernel) {
  const int count = setup_.threads * setup_.cluster;
  for (first_block_ = 0; first_block_ < setup_.blocks; first_block_ += setup_.cluster) {
    threads_.assign(count, {});
    warps_.assign(count / 32, {});
    blocks_.assign(setup_.cluster, {std::vector<char>(setup_.shared_bytes, -1),
                                    std::vector<History>(setup_.shared_bytes)});
    cluster_arrivals_ = 0;
    fibers_.run(count, setup_.order, [&] {
      kernel();
      if (!thread().stores.empty() || !thread().product_groups.empty())
        stop("a thread ended with work still in flight");
    });
  }
}

void Simulator::fail_assertion(const char* message, const char* file, unsigned line) {
  stop("{}:{}: {}", file, line, message);
}

void Simulator::meet(Meeting& meeting, int count) {
  const int generation = meeting.generation;
  if (++meeting.arrived == count) meeting = {0, generation + 1};
  fibers_.wait_until([&] { return meeting.generation != generation; });
}

void Simulator::sync_threads(int id, int count) {
  meet(block().meetings[id], count ? count : setup_.threads);
}

const Simulator::WarpWords& Simulator::gather(const LaneWords& own) {
  Warp& warp = warps_[fibers_.current() / 32];
  WarpWords& words = warp.words[warp.meeting.generation % 2];
  words[lane()] = own;
  meet(warp.meeting, 32);
  return words;
}

unsigned Simulator::shuffle(unsigned word, int lane) { return gather({word})[lane][0]; }

void Simulator::cluster_arrive() {
  ++thread().cluster_arrivals;
  ++cluster_arrivals_;
}

void Simulator::cluster_wait() {
  const int needed = thread().cluster_arrivals * tj::count_of(threads_);
  fibers_.wait_until([&] { return cluster_arrivals_ >= needed; });
}

void* Simulator::global(const void* address, int bytes) {
  const char* first = static_cast<const char*>(address);
  if (reinterpret_cast<std::uintptr_t>(first) % bytes)
    stop("a misaligned global access of {} bytes", bytes);
  if (llvm::none_of(setup_.spans,
                    [&](auto span) { return first >= span.first && first + bytes <= span.second; }))
    stop("a global access of {} bytes outside every tensor", bytes);
  return const_cast<char*>(first);
}

char* Simulator::shared(Block& in, unsigned address, int bytes, int alignment) {
  if (address % alignment) stop("a misaligned shared access of {} bytes at {}", bytes, address);
  if (address < shared_start || address - shared_start + bytes > in.shared.size())
    stop("a shared access out of range, at {}", address);
  return &in.shared[address - shared_start];
}

void Simulator::read_shared(void* to, unsigned from, int bytes) {
  std::memcpy(to, shared(block(), from, bytes, bytes), bytes);
  const int now = block().meetings[1].generation, self = fibers_.current();
  for (History& byte :
       llvm::MutableArrayRef<History>(block().history).slice(from - shared_start, bytes)) {
    if (byte.written == now && byte.writer != self)
      stop("a race in shared memory: a read follows a write with no barrier");
    byte.reader = byte.read == now && byte.reader != self ? -1 : self;
    byte.read = now;
  }
}

void Simulator::write_shared(unsigned to, const void* from, int bytes) {
  std::memcpy(shared(block(), to, bytes, bytes), from, bytes);
  const int now = block().meetings[1].generation, self = fibers_.current();
  for (History& byte :
       llvm::MutableArrayRef<History>(block().history).slice(to - shared_start, bytes)) {
    if ((byte.read == now && byte.reader != self) || (byte.written == now && byte.writer != self))
      stop("a race in shared memory: a write follows another access with no barrier");
    byte = {self, now, thread().fences};
  }
}

void Simulator::write_cluster(unsigned block, unsigned to, const void* from, int bytes) {
  if (cluster_arrivals_ < tj::count_of(threads_))
    stop("a write to a block that may not have started");
  std::memcpy(shared(blocks_.at(block), to, bytes, bytes), from, bytes);
}

// Lane l holds halves 2 (l % 4) and the next of row l / 4, or of that column if transposed.
void Simulator::read_matrix(unsigned* words, unsigned row, int count, bool transposed) {
  const WarpWords& rows = gather({row});
  for (int half = 0; half < 2 * count; ++half) {
    const int line = lane() / 4, place = lane() % 4 * 2 + half % 2;
    const unsigned start = rows[half / 2 * 8 + (transposed ? place : line)][0];
    shared(block(), start, 16, 16);
    read_shared(reinterpret_cast<std::uint16_t*>(words) + half,
                start + 2 * (transposed ? line : place), 2);
  }
}

void Simulator::write_matrix(unsigned row, const unsigned* words, int count, bool transposed) {
  const WarpWords& rows = gather({row});
  for (int half = 0; half < 2 * count; ++half) {
    const int line = lane() / 4, place = lane() % 4 * 2 + half % 2;
    const unsigned start = rows[half / 2 * 8 + (transposed ? place : line)][0];
    shared(block(), start, 16, 16);
    write_shared(start + 2 * (transposed ? line : place),
                 reinterpret_cast<const std::uint16_t*>(words) + half, 2);
  }
}

float Simulator::widen_half(unsigned short bits) {
  return static_cast<float>(tj::ir::to_double(bits, tj::f16));
}

unsigned short Simulator::round_to_half(float value) {
  return static_cast<unsigned short>(tj::ir::from_double(value, tj::f16));
}

void Simulator::set_rounding(int direction) {
  static constexpr int directions[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(directions[direction]);
}

} // namespace simulated
