// A GPU in software, written from the PTX manual and apart from the compiler's layouts.
//
// It is as awkward as the manual allows: shared memory starts as garbage, an asynchronous copy
// spoils its destination at once and lands only when someone waits for it, and wgmma and TMA stores
// read their operands at the last moment.
#pragma once

#include "host/fibers.h"
#include "host/machine.h"
#include "parameters.h"

#include <deque>
#include <map>

namespace simulated {

struct Setup {
  unsigned blocks;
  int threads, cluster, shared_bytes;
  Order order;
  /// The bytes that the kernel may touch.
  std::vector<std::pair<const char*, const char*>> spans;
};

class Simulator final : public Machine {
public:
  explicit Simulator(Setup setup) : setup_(std::move(setup)) {}
  void run(const std::function<void()>& kernel);

  unsigned thread_index() override { return fibers_.current() % setup_.threads; }
  unsigned block_index() override { return first_block_ + fibers_.current() / setup_.threads; }
  unsigned block_count() override { return setup_.blocks; }
  void fail_assertion(const char* message, const char* file, unsigned line) override;

  void sync_threads(int id, int count) override;
  unsigned shuffle(unsigned word, int lane) override;
  void cluster_arrive() override;
  void cluster_wait() override;

  void* global(const void* address, int bytes) override;
  void read_shared(void* to, unsigned from, int bytes) override;
  void write_shared(unsigned to, const void* from, int bytes) override;
  void write_cluster(unsigned block, unsigned to, const void* from, int bytes) override;
  void read_matrix(unsigned* words, unsigned row, int count, bool transposed) override;
  void write_matrix(unsigned row, const unsigned* words, int count, bool transposed) override;

  void barrier_init(unsigned barrier, unsigned count) override;
  void barrier_arrive(unsigned barrier, unsigned expected_bytes) override;
  void barrier_wait(unsigned barrier, unsigned parity) override;
  void copy_async(unsigned to, const void* from, int bytes, int valid) override;
  void arrive_after_copies(unsigned barrier) override;
  void fence_async() override { ++thread().fences; }
  void tma_load(unsigned to, const void* map, unsigned barrier, const int* start) override;
  void tma_store(const void* map, unsigned from, const int* start) override;
  void tma_store_wait(int pending) override;

  void mma_sync(Element element, void* sums, const unsigned* a, const unsigned* b) override;
  void wgmma(const WgmmaCall& call) override;
  void wgmma_commit() override;
  void wgmma_wait(int pending) override;

  float widen_half(unsigned short bits) override;
  unsigned short round_to_half(float value) override;
  void set_rounding(int direction) override;

private:
  using Later = std::vector<std::function<void()>>;
  using LaneWords = std::array<unsigned, 6>;
  using WarpWords = std::array<LaneWords, 32>;
  static constexpr unsigned shared_start = 1024;

  struct Meeting {
    int arrived = 0, generation = 0;
  };
  struct Thread {
    Later copies, products;
    std::deque<Later> product_groups;
    std::deque<std::function<void()>> stores;
    int fences = 0, cluster_arrivals = 0;
  };
  struct Warp {
    Meeting meeting;
    std::array<WarpWords, 2> words;
  };
  struct Barrier {
    unsigned count = 0, pending = 0, phase = 0;
    long bytes = 0;
    Later in_flight = {};
  };
  /// Who last touched a byte of shared memory, and between which two barriers.
  struct History {
    int writer = -1, written = -1, fences = 0, reader = -1, read = -1;
  };
  struct Block {
    std::vector<char> shared;
    std::vector<History> history;
    std::array<Meeting, 2> meetings = {};
    std::map<unsigned, Barrier> barriers = {};
  };

  Thread& thread() { return threads_[fibers_.current()]; }
  Block& block() { return blocks_[fibers_.current() / setup_.threads]; }
  int lane() const { return fibers_.current() % 32; }
  template <class... Args>
  [[noreturn]] void stop(fmt::format_string<Args...> format, Args&&... args) {
    fibers_.stop(fmt::format(format, std::forward<Args>(args)...));
  }

  void meet(Meeting& meeting, int count);
  /// What every lane of the warp passed.
  const WarpWords& gather(const LaneWords& own);
  char* shared(Block& in, unsigned address, int bytes, int alignment);
  /// A read by TMA or wgmma, which ordinary writes must have been fenced for.
  const char* read_async(unsigned address, int bytes);
  Barrier& barrier_at(unsigned address);
  void settle(Barrier& barrier);
  void for_each_in_box(const tilejit::runtime::TensorMapFields& map, const int* start,
                       unsigned address, tilejit::function_ref<void(unsigned, char*)> visit);
  void multiply(const WgmmaCall& call, const WarpWords& a_words);

  Setup setup_;
  Fibers fibers_;
  unsigned first_block_ = 0;
  int cluster_arrivals_ = 0;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<Block> blocks_;
};

} // namespace simulated
