// What generated code sees of the simulated GPU. It is compiled into every kernel, so it includes
// nothing.
#pragma once

namespace simulated {

enum class Element : int { f16, bf16, tf32, f8e4m3, f8e5m2, i8, u8 };

struct WgmmaCall {
  Element element;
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
  virtual unsigned shuffle(unsigned word, int lane) = 0;
  virtual void cluster_arrive() = 0;
  virtual void cluster_wait() = 0;

  /// Checks a global access, and returns its address.
  virtual void* global(const void* address, int bytes) = 0;
  virtual void read_shared(void* to, unsigned from, int bytes) = 0;
  virtual void write_shared(unsigned to, const void* from, int bytes) = 0;
  virtual void write_cluster(unsigned block, unsigned to, const void* from, int bytes) = 0;
  virtual void read_matrix(unsigned* words, unsigned row, int count, bool transposed) = 0;
  virtual void write_matrix(unsigned row, const unsigned* words, int count, bool transposed) = 0;

  virtual void barrier_init(unsigned barrier, unsigned count) = 0;
  virtual void barrier_arrive(unsigned barrier, unsigned expected_bytes) = 0;
  virtual void barrier_wait(unsigned barrier, unsigned parity) = 0;
  virtual void copy_async(unsigned to, const void* from, int bytes, int valid) = 0;
  virtual void arrive_after_copies(unsigned barrier) = 0;
  virtual void fence_async() = 0;
  virtual void tma_load(unsigned to, const void* map, unsigned barrier, const int* start) = 0;
  virtual void tma_store(const void* map, unsigned from, const int* start) = 0;
  virtual void tma_store_wait(int pending) = 0;

  virtual void mma_sync(Element element, void* sums, const unsigned* a, const unsigned* b) = 0;
  virtual void wgmma(const WgmmaCall& call) = 0;
  virtual void wgmma_commit() = 0;
  virtual void wgmma_wait(int pending) = 0;

  virtual float widen_half(unsigned short bits) = 0;
  virtual unsigned short round_to_half(float value) = 0;
  /// Takes 0 to round to nearest, 1 toward zero, 2 down and 3 up.
  virtual void set_rounding(int direction) = 0;

protected:
  ~Machine() = default;
};

} // namespace simulated
