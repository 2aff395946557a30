// A GPU in software, written from the PTX manual and apart from the compiler's layouts.
//
// Two accesses to a byte of shared memory must be ordered by barriers and waits, and by a proxy
// fence where the manual asks for one, however the threads happened to run. So asynchronous work
// can be done when it is issued. Only its results in registers and global memory are held back.
#pragma once

#include "host/fibers.h"
#include "host/machine.h"
#include "host/shadow.h"
#include "parameters.h"

#include <map>

namespace simulated {

struct Setup {
  unsigned blocks;
  int threads, cluster, shared_bytes;
  int sm;        ///< the capability whose instructions are allowed
  int registers; ///< that a thread starts with, or 0 if the launch bounds leave that open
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
  void arrive_threads(int id, int count) override;
  void sync_warp() override;
  unsigned shuffle(unsigned word, int lane) override;
  void cluster_arrive(bool releases) override;
  void cluster_wait() override;
  void set_registers(int count, bool claims) override;

  void* global(const void* address, int bytes) override;
  void read_shared(void* to, unsigned from, int bytes) override;
  void write_shared(unsigned to, const void* from, int bytes) override;
  void count_shared(unsigned at) override;
  void write_cluster(unsigned block, unsigned to, const void* from, int bytes) override;
  void read_matrix(unsigned* words, unsigned row, int count, bool transposed) override;
  void write_matrix(unsigned row, const unsigned* words, int count, bool transposed) override;

  void barrier_init(unsigned barrier, unsigned count) override;
  void barrier_expect(unsigned barrier, unsigned bytes) override;
  void barrier_arrive(unsigned barrier) override;
  void barrier_arrive_in(unsigned block, unsigned barrier) override;
  bool barrier_test(unsigned barrier, unsigned parity) override;
  void barrier_wait(unsigned barrier, unsigned parity) override;
  void copy_async(unsigned to, const void* from, int bytes, int valid) override;
  void arrive_after_copies(unsigned barrier, bool noinc) override;
  void commit_copies() override;
  void wait_for_copies(int pending) override;
  void fence_async() override;
  void tma_load(unsigned to, const void* map, unsigned barrier, const int* start) override;
  void tma_multicast(unsigned to, const void* map, unsigned barrier, const int* start) override;
  void tma_store(const void* map, unsigned from, const int* start, bool adds) override;
  void tma_store_wait(int pending) override;

  void mma_sync(Element a_element, Element b_element, void* sums, const unsigned* a,
                const unsigned* b) override;
  void wgmma_fence() override;
  void wgmma(const WgmmaCall& call) override;
  void wgmma_commit() override;
  void wgmma_wait(int pending) override;

  float widen_half(unsigned short bits) override;
  unsigned short round_to_half(float value) override;
  unsigned fma_pairs(Element element, unsigned a, unsigned b, unsigned c) override;
  void set_rounding(int direction) override;

private:
  static constexpr unsigned shared_start = 1024;
  template <class T> using Lanes = std::array<T*, 32>;

  struct Meeting {
    int arrived = 0, generation = 0;
    Handover handover = {};
    Knowledge known = {}; ///< by those who have passed it
  };
  /// Asynchronous work that is committed in groups, which finish in order.
  struct Queue {
    int agent = -1;
    unsigned committed = 0, finished = 0;
  };
  /// Registers that belong to wgmma until `group` has been waited for, and their true values.
  struct Busy {
    unsigned* registers;
    std::vector<unsigned> values;
    unsigned group;
  };
  struct Thread {
    Observer observer;
    Queue copies = {}, stores = {};
    std::vector<unsigned> copy_groups = {}; ///< the last batch of each
    std::vector<std::function<void()>> store_writes = {};
    std::vector<Busy> sums = {}, factors = {};
    int cluster_arrivals = 0;
  };
  struct Warp {
    int arrived = 0, generation = 0;
    const char* instruction = nullptr;
    Lanes<void> operands = {};
    Queue products;
    bool has_wgmma_fence = false;
  };
  struct Barrier {
    unsigned count = 0, pending = 0, phases = 0;
    long bytes = 0;
    Queue loads = {}; ///< a group for each phase, up to the last that TMA has a part in
    Handover handover = {};
    Knowledge known = {};
  };
  struct Block {
    std::vector<char> shared;
    Shadow shadow;
    std::array<Meeting, 16> meetings = {};
    std::array<Meeting, 8> warpgroups = {};
    std::map<unsigned, Barrier> barriers = {};
    int spare_registers = 0, ended_threads = 0;
  };

  Thread& thread() { return threads_[fibers_.current()]; }
  Thread& thread_in(int lane) { return threads_[fibers_.current() / 32 * 32 + lane]; }
  Warp& warp() { return warps_[fibers_.current() / 32]; }
  Block& block() { return blocks_[fibers_.current() / setup_.threads]; }
  template <class... Args>
  [[noreturn]] void stop(fmt::format_string<Args...> format, Args&&... args) {
    fibers_.stop(fmt::format(format, std::forward<Args>(args)...));
  }
  void needs(int sm, const char* instruction);
  void check_finished();

  /// The last lane to come calls `act` with what every lane passed.
  template <class T, class Act> void as_warp(const char* instruction, T operands, Act act) {
    join_warp(instruction, &operands, [&](const Lanes<void>& all) {
      Lanes<T> typed;
      for (int lane = 0; lane < 32; ++lane) typed[lane] = static_cast<T*>(all[lane]);
      act(typed);
    });
  }
  void join_warp(const char* instruction, void* operands,
                 tilejit::function_ref<void(const Lanes<void>&)> act);
  void arrive(Meeting& meeting, int count, bool releases = true);
  void learn(Thread& learner, const Knowledge& news);
  Stamp stamp_in(Queue& queue, unsigned group);
  /// That `queue` has finished its groups up to `group`.
  Knowledge finish(Queue& queue, unsigned group);

  char* shared(Block& in, unsigned address, int bytes, int alignment);
  /// Checks and records an access that `by` makes or starts, and returns its bytes.
  char* touch(Block& in, unsigned address, int bytes, Access access, const Thread& by, Stamp stamp);
  void move_matrix(unsigned row, unsigned* words, int count, bool transposed, Access access);

  Barrier& barrier_at(unsigned address) { return barrier_at(block(), address, Access::read); }
  Barrier& barrier_at(Block& in, unsigned address, Access access);
  void tma_load(Block& in, unsigned to, const void* map, unsigned barrier, const int* start);
  void count_arrival(Barrier& barrier, unsigned address);
  static void settle(Barrier& barrier);
  struct Chunk {
    unsigned address; ///< of 16 bytes of shared memory
    char* global;     ///< where the first of them belongs
    int valid;        ///< how many of them lie in the tensor
  };
  std::vector<Chunk> chunks_of(const tilejit::runtime::TensorMapFields& map, const int* start,
                               unsigned address);

  std::vector<float> read_operand(unsigned long long descriptor, Element element, bool mn_major,
                                  int first, int count);
  unsigned* hold_sums(Thread& owner, const WgmmaCall& call);
  void check_untouched(const Busy& sums);

  Setup setup_;
  Fibers fibers_;
  unsigned first_block_ = 0;
  int agents_ = 0;
  Meeting cluster_;
  /// Neighbours mostly learn the same thing from the same start.
  struct {
    Knowledge before, news, after;
  } last_lesson_;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<Block> blocks_;
};

} // namespace simulated
