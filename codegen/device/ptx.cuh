// The helpers that are single instructions. The tests' host harness has its own versions.

DEV u32 shared_base() {
  extern __shared__ __align__(1024) char shared_memory[];
  return u32(__cvta_generic_to_shared(shared_memory));
}

// With a negative `Barrier`, each warpgroup has its own.
template <int Threads, int Barrier> DEV void sync_threads() {
  if constexpr (Barrier < 0)
    asm volatile("bar.sync %1, %0;" ::"n"(Threads), "r"(3 + threadIdx.x / 128) : "memory");
  else
    asm volatile("bar.sync %1, %0;" ::"n"(Threads), "n"(Barrier) : "memory");
}

DEV void await_turn() { asm volatile("bar.sync %0, 256;" ::"r"(5 + threadIdx.x / 128) : "memory"); }

template <int Warpgroups> DEV void pass_turn() {
  asm volatile("bar.arrive %0, 256;" ::"r"(5 + (threadIdx.x / 128 + 1) % Warpgroups) : "memory");
}

// Hides a loop's counter from NVRTC 13.0, which turns some masks of it into wrong running
// addresses.
DEV int opaque(int x) {
  asm volatile("" : "+r"(x));
  return x;
}

// A value that NVRTC may not take apart. It would mix an address's terms with constants that could
// be the offsets of instructions, and make two tests of one.
template <class T> DEV T anchored(T x) {
  if constexpr (sizeof(T) == 8) asm("" : "+l"(x));
  if constexpr (sizeof(T) == 4) asm("" : "+r"(x));
  return x;
}

// NVRTC 13.0 can lose the addresses of a store that it shares with another trip or store.
template <class T> DEV T* unhoisted(T* at) {
  asm volatile("" : "+l"(at));
  return at;
}

// One instruction, where NVRTC would widen both factors first.
DEV i64 add_product(i64 sum, i32 a, i32 b) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(sum) : "r"(a), "r"(b));
  return sum;
}

// Through a pointer, since the assembler works on a function and its known callees together.
template <class Section> DEV void run_apart(const Section& section) {
  void (*run)(const void*) = [](const void* own) { (*(const Section*)own)(); };
  asm volatile("" : "+l"(run));
  run(&section);
}

DEV f32 widen_half(u16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}

DEV u16 round_to_half(f32 x) {
  u16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}

template <class T> DEV u32 fma_pairs(u32 a, u32 b, u32 c) {
  if constexpr (is_same<T, f16>)
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  else
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// The word is split here, where NVRTC would put its halves together from bytes.
template <class T> DEV void widen_fp8(u32* halves, u32 word) {
#define WIDEN(type)                                                                                \
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.rn.f16x2." type " %0, l; cvt.rn.f16x2." type       \
      " %1, h;}"                                                                                   \
      : "=r"(halves[0]), "=r"(halves[1])                                                           \
      : "r"(word))
  if constexpr (is_same<T, f8e4m3>) WIDEN("e4m3x2");
  if constexpr (is_same<T, f8e5m2>) WIDEN("e5m2x2");
#undef WIDEN
}

// `x & mask | ones`, which the assembler makes two instructions if both are constants.
DEV u32 mask_and_set(u32 x, u32 mask, u32 ones) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(ones));
  return x;
}

// clang-format off
#define APPROXIMATE(name, instruction) \
  template <bool Flush> DEV f32 name(f32 x) { \
    if constexpr (Flush) asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x)); \
    else asm(instruction ".approx.f32 %0, %0;" : "+f"(x)); \
    return x; \
  }

APPROXIMATE(exp2_approx, "ex2")

APPROXIMATE(log2_approx, "lg2")

APPROXIMATE(sin_approx, "sin")

APPROXIMATE(cos_approx, "cos")

APPROXIMATE(sqrt_approx, "sqrt")

APPROXIMATE(rsqrt_approx, "rsqrt")

APPROXIMATE(reciprocal_approx, "rcp")

template <bool> DEV f32 tanh_approx(f32 x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// `Evict` is a tilejit::Eviction.
#define EVICTING(access, instruction) \
  if constexpr (Evict == 0) { access(instruction) } \
  if constexpr (Evict == 1) { access(instruction ".L1::evict_first") } \
  if constexpr (Evict == 2) { access(instruction ".L1::evict_last") }

// Predicated, not branched around, so that many loads can be in flight at once.
#define READ_GLOBAL(load) \
  if constexpr (Bytes == 16) asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p " load ".v4.b32 {%0, %1, %2, %3}, [%4];}" : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]) : "l"(at), "r"(on)); \
  if constexpr (Bytes == 8) asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p " load ".v2.b32 {%0, %1}, [%2];}" : "+r"(w[0]), "+r"(w[1]) : "l"(at), "r"(on)); \
  if constexpr (Bytes <= 4) asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p " load ".u%3 %0, [%1];}" : "+r"(w[0]) : "l"(at), "r"(on), "n"(8 * Bytes));

template <int Bytes, int Evict = 0> DEV void read_global(u32* w, const void* at, u32 on) { EVICTING(READ_GLOBAL, "ld.global") }

template <int Bytes, int Evict = 0> DEV void read_constant(u32* w, const void* at, u32 on) { EVICTING(READ_GLOBAL, "ld.global.nc") }

#define WRITE_GLOBAL(store) \
  if constexpr (Bytes == 16) asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p " store ".v4.b32 [%0], {%2, %3, %4, %5};}" :: "l"(at), "r"(on), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory"); \
  if constexpr (Bytes == 8) asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p " store ".v2.b32 [%0], {%2, %3};}" :: "l"(at), "r"(on), "r"(w[0]), "r"(w[1]) : "memory"); \
  if constexpr (Bytes <= 4) asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p " store ".u%3 [%0], %2;}" :: "l"(at), "r"(on), "r"(w[0]), "n"(8 * Bytes) : "memory");

template <int Bytes, int Evict = 0> DEV void write_global(void* at, const u32* w, u32 on) { EVICTING(WRITE_GLOBAL, "st.global") }

DEV void count_shared(u32 at, u32 on) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p red.shared.add.u32 [%0], 1;}" :: "r"(at), "r"(on) : "memory");
}

template <int Bytes> DEV void read_shared(u32* w, u32 at) {
  if constexpr (Bytes == 16) asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(at));
  // As one number, so that the assembler does not copy an f64 together from its halves.
  if constexpr (u64 x; Bytes == 8) { asm volatile("ld.shared.b64 %0, [%1];" : "=l"(x) : "r"(at)); w[0] = u32(x), w[1] = u32(x >> 32); }
  if constexpr (Bytes <= 4) asm volatile("ld.shared.u%2 %0, [%1];" : "=r"(w[0]) : "r"(at), "n"(8 * Bytes));
}

template <int Bytes> DEV void write_shared(u32 at, const u32* w) {
  if constexpr (Bytes == 16) asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" :: "r"(at), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory");
  if constexpr (Bytes == 8) asm volatile("st.shared.v2.b32 [%0], {%1, %2};" :: "r"(at), "r"(w[0]), "r"(w[1]) : "memory");
  if constexpr (Bytes <= 4) asm volatile("st.shared.u%2 [%0], %1;" :: "r"(at), "r"(w[0]), "n"(8 * Bytes) : "memory");
}

#define READ_MATRIX(name, suffix) \
  template <int Bytes> DEV void name(u32* w, u32 at) { \
    if constexpr (Bytes == 16) asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(at)); \
    else asm volatile("ldmatrix.sync.aligned.m8n8.x2" suffix ".shared.b16 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "r"(at)); \
  }

READ_MATRIX(read_matrix, "")

READ_MATRIX(read_transposed, ".trans")

#define WRITE_MATRIX(name, suffix) \
  template <int Bytes> DEV void name(u32 at, const u32* w) { \
    if constexpr (Bytes == 16) asm volatile("stmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 [%0], {%1, %2, %3, %4};" :: "r"(at), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory"); \
    else asm volatile("stmatrix.sync.aligned.m8n8.x2" suffix ".shared.b16 [%0], {%1, %2};" :: "r"(at), "r"(w[0]), "r"(w[1]) : "memory"); \
  }

WRITE_MATRIX(write_matrix, "")

WRITE_MATRIX(write_transposed, ".trans")

#define IN_SCOPE(before, after, ...) \
  { if constexpr (System) asm volatile(before ".relaxed.sys.global" after __VA_ARGS__ : "memory"); \
    else asm volatile(before ".relaxed.gpu.global" after __VA_ARGS__ : "memory"); }

template <int Bytes, bool System> DEV u64 compare_and_swap(void* at, u64 expected, u64 desired) {
  u16 old16; u32 old32; u64 old64;
  if constexpr (Bytes == 2) IN_SCOPE("atom", ".cas.b16 %0, [%1], %2, %3;", : "=h"(old16) : "l"(at), "h"(u16(expected)), "h"(u16(desired)))
  if constexpr (Bytes == 4) IN_SCOPE("atom", ".cas.b32 %0, [%1], %2, %3;", : "=r"(old32) : "l"(at), "r"(u32(expected)), "r"(u32(desired)))
  if constexpr (Bytes == 8) IN_SCOPE("atom", ".cas.b64 %0, [%1], %2, %3;", : "=l"(old64) : "l"(at), "l"(expected), "l"(desired))
  if constexpr (Bytes == 2) return old16; else if constexpr (Bytes == 4) return old32; else return old64;
}

template <int Bytes, bool System> DEV u64 read_atomically(const void* at) {
  u64 bits;
  IN_SCOPE("ld", ".u%2 %0, [%1];", : "=l"(bits) : "l"(at), "n"(8 * Bytes))
  return bits;
}

template <int Bytes, bool System> DEV void write_atomically(void* at, u64 bits) {
  IN_SCOPE("st", ".u%2 [%0], %1;", :: "l"(at), "l"(bits), "n"(8 * Bytes))
}

// Each of the N floats is added atomically.
template <int N, bool System, class T> DEV void add_global(T* at, const u32* w, u32 on) {
#define RED(rest, ...) IN_SCOPE("{.reg .pred p; setp.ne.b32 p, %1, 0; @p red", ".add" rest ";}", :: "l"(at), "r"(on), __VA_ARGS__)
#define WORDS(mode, word) \
  if constexpr (N * sizeof(T) == 4) RED(mode word " [%0], %2", "r"(w[0])) \
  if constexpr (N * sizeof(T) == 8) RED(mode ".v2" word " [%0], {%2, %3}", "r"(w[0]), "r"(w[1])) \
  if constexpr (N * sizeof(T) == 16) RED(mode ".v4" word " [%0], {%2, %3, %4, %5}", "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]))
#define HALVES(half) { if constexpr (N == 1) RED(".noftz." half " [%0], %2", "h"(u16(w[0]))) WORDS(".noftz", "." half "x2") }
  if constexpr (is_same<T, f32>) { WORDS("", ".f32") }
  if constexpr (is_same<T, f16>) HALVES("f16")
  if constexpr (is_same<T, bf16>) HALVES("bf16")
#undef HALVES
#undef WORDS
#undef RED
}

DEV void fail_assertion(const char* message, const char* file, u32 line) {
  __assertfail(message, file, line, "", 1);
}

DEV void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }

// Says only that this block has got here, and orders none of its writes.
DEV void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }

DEV void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

template <int Bytes> DEV void write_cluster(u32 at, u32 block, const u32* w) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(at) : "r"(block));
  if constexpr (Bytes == 8) asm volatile("st.shared::cluster.v2.b32 [%0], {%1, %2};" :: "r"(at), "r"(w[0]), "r"(w[1]) : "memory");
  else asm volatile("st.shared::cluster.u%2 [%0], %1;" :: "r"(at), "r"(w[0]), "n"(8 * Bytes) : "memory");
}

DEV void let_later_kernels_start() { asm volatile("griddepcontrol.launch_dependents;"); }

DEV void await_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

DEV void barrier_init(u32 barrier, u32 count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(barrier), "r"(count) : "memory");
}

DEV void barrier_arrive(u32 barrier) {
  asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" :: "r"(barrier) : "memory");
}

DEV void barrier_arrive_in(u32 block, u32 barrier) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(barrier) : "r"(block));
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" :: "r"(barrier) : "memory");
}

DEV void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(barrier), "r"(bytes) : "memory");
}

DEV u32 barrier_test(u32 barrier, u32 parity) {
  u32 has_flipped;
  asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" : "=r"(has_flipped) : "r"(barrier), "r"(parity) : "memory");
  return has_flipped;
}

// Before sm_90 a wait polls, and takes time from the other warps: so it naps between two polls.
template <int Nanoseconds = 0> DEV void barrier_wait(u32 barrier, u32 parity) {
#if TILEJIT_SM >= 90
  asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" :: "r"(barrier), "r"(parity) : "memory");
#else
  asm volatile("{.reg .pred p; again: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p nanosleep.u32 %2; @!p bra again;}" :: "r"(barrier), "r"(parity), "n"(Nanoseconds) : "memory");
#endif
}

// Copies `valid` bytes, and fills the rest with zeros.
template <int Bytes> DEV void copy_async(u32 to, const void* from, u32 valid) {
  if constexpr (Bytes == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(from), "r"(valid) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" :: "r"(to), "l"(from), "r"(valid), "n"(Bytes) : "memory");
}

// Arrives once this thread's copies have landed.
DEV void arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(barrier) : "memory");
}

DEV void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Orders threads' reads and writes of shared memory with those of TMA and wgmma.
DEV void fence_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEV void prefetch_map(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" :: "l"(map)); }

template <int Rank> DEV void tma_load(u32 to, const TensorMap* map, u32 barrier, const int (&c)[Rank]) {
// Only newer assemblers know the narrower space, and the wider one is a subroutine call on sm_12x.
#if TILEJIT_SM >= 120 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1208
#define SPACE "cta"
#else
#define SPACE "cluster"
#endif
#define TMA(coordinates, ...) asm volatile("cp.async.bulk.tensor.%3d.shared::" SPACE ".global.mbarrier::complete_tx::bytes [%0], [%1, {%4" coordinates "}], [%2];" :: "r"(to), "l"(map), "r"(barrier), "n"(Rank), __VA_ARGS__ : "memory")
  if constexpr (Rank == 1) TMA("", "r"(c[0]));
  if constexpr (Rank == 2) TMA(", %5", "r"(c[0]), "r"(c[1]));
  if constexpr (Rank == 3) TMA(", %5, %6", "r"(c[0]), "r"(c[1]), "r"(c[2]));
  if constexpr (Rank == 4) TMA(", %5, %6, %7", "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]));
  if constexpr (Rank == 5) TMA(", %5, %6, %7, %8", "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]));
#undef TMA
}

// To the same place, and the same barrier, in both blocks of the cluster.
template <int Rank> DEV void tma_multicast(u32 to, const TensorMap* map, u32 barrier, const int (&c)[Rank]) {
#define TMA(coordinates, ...) asm volatile("cp.async.bulk.tensor.%3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%5" coordinates "}], [%2], %4;" :: "r"(to), "l"(map), "r"(barrier), "n"(Rank), "h"(u16(3)), __VA_ARGS__ : "memory")
  if constexpr (Rank == 1) TMA("", "r"(c[0]));
  if constexpr (Rank == 2) TMA(", %6", "r"(c[0]), "r"(c[1]));
  if constexpr (Rank == 3) TMA(", %6, %7", "r"(c[0]), "r"(c[1]), "r"(c[2]));
  if constexpr (Rank == 4) TMA(", %6, %7, %8", "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]));
  if constexpr (Rank == 5) TMA(", %6, %7, %8, %9", "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]));
#undef TMA
}

#define TMA_WRITE(name, instruction) \
template <int Rank> DEV void name(const TensorMap* map, u32 from, const int (&c)[Rank]) { \
  if constexpr (Rank == 2) asm volatile(instruction("2d") " [%0, {%2, %3}], [%1];" :: "l"(map), "r"(from), "r"(c[0]), "r"(c[1]) : "memory"); \
  if constexpr (Rank == 3) asm volatile(instruction("3d") " [%0, {%2, %3, %4}], [%1];" :: "l"(map), "r"(from), "r"(c[0]), "r"(c[1]), "r"(c[2]) : "memory"); \
  if constexpr (Rank == 4) asm volatile(instruction("4d") " [%0, {%2, %3, %4, %5}], [%1];" :: "l"(map), "r"(from), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]) : "memory"); \
  if constexpr (Rank == 5) asm volatile(instruction("5d") " [%0, {%2, %3, %4, %5, %6}], [%1];" :: "l"(map), "r"(from), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]) : "memory"); \
  asm volatile("cp.async.bulk.commit_group;" ::: "memory"); \
}
#define BULK_STORE(rank) "cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group"
#define BULK_ADD(rank) "cp.reduce.async.bulk.tensor." rank ".global.shared::cta.add.bulk_group"

TMA_WRITE(tma_store, BULK_STORE)

TMA_WRITE(tma_add, BULK_ADD)

// Waits until all but the last `Pending` TMA stores of this thread have read their boxes.
template <int Pending> DEV void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(Pending) : "memory");
}

// A GPU that NVRTC does not know gets PTX, which cannot reallocate.
template <int Count> DEV void give_up_registers() {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(Count));
#endif
}

template <int Count> DEV void claim_registers() {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(Count));
#endif
}

DEV void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEV void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending> DEV void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Pending) : "memory");
}

// Keeps the compiler from moving uses of these registers across a wgmma fence or wait.
template <int N, class T> DEV void pin(T* x) {
  UNROLL for (int r = 0; r < N; ++r) {
    if constexpr (is_same<T, f32>) asm volatile("" : "+f"(x[r]) :: "memory");
    else asm volatile("" : "+r"(x[r]) :: "memory");
  }
}

// The assembler moves a wait to the top of its basic block, above all the work that was to run
// beside the product, and a store far down. This loop never repeats: grids have one dimension.
DEV void end_basic_block() {
  asm volatile("{.reg .pred p; setp.eq.u32 p, %0, 2; again: @p nanosleep.u32 1; @p bra again;}" :: "r"(gridDim.y) : "memory");
}

// The assembler computes a value as late as it can, and keeps its inputs until then. A store that
// never runs, since grids have one dimension, makes it compute these now.
template <int N> DEV void hold_here(u32* w) {
  UNROLL for (int r = 0; r < N; r += 4) asm volatile("{.reg .pred p; setp.eq.u32 p, %0, 2; @p st.shared.v4.b32 [%0], {%1, %2, %3, %4};}" :: "r"(gridDim.y), "r"(w[r]), "r"(w[r + 1]), "r"(w[r + 2]), "r"(w[r + 3]));
}

// One 16 x 8 product over 32 bytes of K, or 64 of f64. sm_75 has only the shapes of half that size.
template <class A, class B, class Sum> DEV void mma_sync(Sum* d, const u32* a, const u32* b) {
  if constexpr (is_same<A, f64>) {
    const auto at = [](const u32* w, int e) { return __longlong_as_double(w[2 * e] | u64(w[2 * e + 1]) << 32); };
#if TILEJIT_SM >= 90
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) : "d"(at(a, 0)), "d"(at(a, 1)), "d"(at(a, 2)), "d"(at(a, 3)), "d"(at(b, 0)), "d"(at(b, 1)));
#else
    UNROLL for (int e = 0; e < 4; ++e) asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(d[e % 2 * 2]), "+d"(d[e % 2 * 2 + 1]) : "d"(at(a, e)), "d"(at(b, e / 2)));
#endif
  }
#if TILEJIT_SM >= 80
#define MMA(shape, sum) asm volatile("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#define MIXED(x, y, X, Y, types, sum) \
  if constexpr (is_same<A, X> && is_same<B, X>) MMA("m16n8k32.row.col." types "." x "." x "." types, sum); \
  if constexpr (is_same<A, X> && is_same<B, Y>) MMA("m16n8k32.row.col." types "." x "." y "." types, sum)
  if constexpr (is_same<A, f16>) MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  if constexpr (is_same<A, bf16>) MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  if constexpr (is_same<A, tf32>) MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  MIXED("e4m3", "e5m2", f8e4m3, f8e5m2, "f32", "+f");
  MIXED("e5m2", "e4m3", f8e5m2, f8e4m3, "f32", "+f");
  MIXED("s8", "u8", i8, u8, "s32", "+r");
  MIXED("u8", "s8", u8, i8, "s32", "+r");
#else
#define MMA(types, m) asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(d[2 * m]), "+r"(d[2 * m + 1]) : "r"(a[2 * k + m]), "r"(b[k]))
#define MIXED(types, X, Y) if constexpr (is_same<A, X> && is_same<B, Y>) { MMA(types, 0); MMA(types, 1); }
  UNROLL for (int k = 0; k < 2; ++k) {
    if constexpr (is_same<A, f16>) asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
    MIXED("s8.s8", i8, i8) MIXED("s8.u8", i8, u8) MIXED("u8.s8", u8, i8) MIXED("u8.u8", u8, u8)
  }
#endif
#undef MIXED
#undef MMA
}
