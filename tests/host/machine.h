// What generated code sees of the simulated GPU. It is compiled into every kernel, so it includes
// nothing.
#pragma once

namespace simulated {

enum class Element : int { f16, bf16, tf32, f8e4m3, f8e5m2, i8, u8, f64 };

struct WgmmaCall {
  Element a_element, b_element;
  int n;
  bool transpose_a, transpose_b, accumulate;
  void* sums;
  const unsigned* a_registers; ///< null if A is in shared memory
  unsigned long long a, b;
};

/// Every call acts for the thread that makes it, and may switch to another.
class Machine {
public:
  virtual unsigned thread_index() = 0;
  virtual unsigned block_index() = 0;
  virtual unsigned block_count() = 0;
  virtual void fail_assertion(const char* message, const char* file, unsigned line) = 0;

  virtual void sync_threads(int id, int count) = 0;
  /// bar.arrive: counts toward `sync_threads`, and does not wait.
  virtual void arrive_threads(int id, int count) = 0;
  /// Orders memory among the lanes, which a shuffle does not.
  virtual void sync_warp() = 0;
  virtual unsigned shuffle(unsigned word, int lane) = 0;
  virtual void cluster_arrive(bool releases) = 0;
  virtual void cluster_wait() = 0;
  /// setmaxnreg.
  virtual void set_registers(int count, bool claims) = 0;

  /// Checks a global access, and returns its address.
  virtual void* global(const void* address, int bytes) = 0;
  virtual void read_shared(void* to, unsigned from, int bytes) = 0;
  virtual void write_shared(unsigned to, const void* from, int bytes) = 0;
  /// Adds 1 to a word, atomically.
  virtual void count_shared(unsigned at) = 0;
  virtual void write_cluster(unsigned block, unsigned to, const void* from, int bytes) = 0;
  virtual void read_matrix(unsigned* words, unsigned row, int count, bool transposed) = 0;
  virtual void write_matrix(unsigned row, const unsigned* words, int count, bool transposed) = 0;

  virtual void barrier_init(unsigned barrier, unsigned count) = 0;
  /// Adds to the bytes that this phase waits for, and does not arrive.
  virtual void barrier_expect(unsigned barrier, unsigned bytes) = 0;
  virtual void barrier_arrive(unsigned barrier) = 0;
  virtual void barrier_arrive_in(unsigned block, unsigned barrier) = 0;
  virtual bool barrier_test(unsigned barrier, unsigned parity) = 0;
  virtual void barrier_wait(unsigned barrier, unsigned parity) = 0;
  virtual void copy_async(unsigned to, const void* from, int bytes, int valid) = 0;
  /// Publishes the thread's copies, and none of its ordinary writes. Only the `noinc` form is one
  /// of the arrivals that the barrier counts.
  virtual void arrive_after_copies(unsigned barrier, bool noinc) = 0;
  virtual void commit_copies() = 0;
  virtual void wait_for_copies(int pending) = 0;
  virtual void fence_async() = 0;
  virtual void tma_load(unsigned to, const void* map, unsigned barrier, const int* start) = 0;
  virtual void tma_multicast(unsigned to, const void* map, unsigned barrier, const int* start) = 0;
  virtual void tma_store(const void* map, unsigned from, const int* start, bool adds) = 0;
  virtual void tma_store_wait(int pending) = 0;

  virtual void mma_sync(Element a_element, Element b_element, void* sums, const unsigned* a,
                        const unsigned* b) = 0;
  virtual void wgmma_fence() = 0;
  virtual void wgmma(const WgmmaCall& call) = 0;
  virtual void wgmma_commit() = 0;
  virtual void wgmma_wait(int pending) = 0;

  virtual float widen_half(unsigned short bits) = 0;
  virtual unsigned short round_to_half(float value) = 0;
  /// a * b + c on pairs of f16 or bf16, rounded once.
  virtual unsigned fma_pairs(Element element, unsigned a, unsigned b, unsigned c) = 0;
  /// Takes 0 to round to nearest, 1 toward zero, 2 down and 3 up.
  virtual void set_rounding(int direction) = 0;

protected:
  ~Machine() = default;
};

} // namespace simulated
