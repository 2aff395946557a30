// Host versions of CUDA's built-ins and of the helpers in codegen/device/ptx.cuh. The host compiler
// reads this, and then the emitted text, unchanged.
#include "machine.h"

#define TILEJIT_HOST
#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define threadIdx (Index{machine->thread_index()})
#define blockIdx (Index{machine->block_index()})
#define gridDim (Index{machine->block_count()})

static simulated::Machine* machine;
struct Index { unsigned x; };

extern "C" {
int printf(const char*, ...);
#define UNARY(name) float name##f(float); double name(double);
#define BINARY(name) float name##f(float, float); double name(double, double);
UNARY(sqrt) UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(sinh)
UNARY(cosh) UNARY(tanh) UNARY(erf) UNARY(floor) UNARY(ceil) UNARY(fabs) UNARY(lgamma) UNARY(log1p) UNARY(expm1) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(rint)
BINARY(pow) BINARY(atan2) BINARY(fmod) BINARY(copysign)
float fmaf(float, float, float);
double fma(double, double, double);
}
static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> shift % 32;
}
// A selector's top bit spreads the byte's sign, which __byte_perm ignores.
static unsigned prmt(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const signed char byte = ((unsigned long long)high << 32 | low) >> selectors % 8 * 8;
    result |= ((selectors & 8 ? byte >> 7 : byte) & 255u) << 8 * i;
  }
  return result;
}
static unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) { return prmt(low, high, selectors & 0x7777); }
template <int Table> unsigned lop3(unsigned a, unsigned b, unsigned c) {
  unsigned result = 0;
  for (int i = 0; i < 8; ++i)
    if (Table >> i & 1) result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return result;
}
static int __popc(unsigned x) { return __builtin_popcount(x); }

namespace tj {
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
struct f16; struct bf16; struct tf32; struct f8e4m3; struct f8e5m2; struct TensorMap;
template <int N, class A, class B, bool TransposeA, bool TransposeB> struct Wgmma;

// Unlike the C library's, the GPU's put -0 below 0.
template <class T> T extreme(bool largest, T a, T b) {
  if (a != a || b != b) return a != a ? b : a;
  return (a == b ? bool(__builtin_signbit(b)) : a > b) == largest ? a : b;
}
static float fmaxf(float a, float b) { return extreme(true, a, b); }
static float fminf(float a, float b) { return extreme(false, a, b); }
static double fmax(double a, double b) { return extreme(true, a, b); }
static double fmin(double a, double b) { return extreme(false, a, b); }
static float rsqrtf(float x) { return float(1 / sqrt(x)); }
static double rsqrt(double x) { return 1 / sqrt(x); }

#define DIRECTED(name, T, result) \
  static T name(int direction, volatile T a, volatile T b = 0, volatile T c = 0) { \
    machine->set_rounding(direction); \
    const volatile T y = result; \
    machine->set_rounding(0); \
    return y; \
  } \
  template <class... X> T name##_rz(X... x) { return name(1, x...); } \
  template <class... X> T name##_rd(X... x) { return name(2, x...); } \
  template <class... X> T name##_ru(X... x) { return name(3, x...); }
DIRECTED(__fadd, float, a + b) DIRECTED(__fsub, float, a - b) DIRECTED(__fmul, float, a * b)
DIRECTED(__fdiv, float, a / b) DIRECTED(__fsqrt, float, sqrtf(a)) DIRECTED(__fmaf, float, fmaf(a, b, c))
DIRECTED(__dadd, double, a + b) DIRECTED(__dsub, double, a - b) DIRECTED(__dmul, double, a * b)
DIRECTED(__ddiv, double, a / b) DIRECTED(__dsqrt, double, sqrt(a)) DIRECTED(__fma, double, fma(a, b, c))

static float flush_if(bool on, float x) { return on && fabsf(x) < 0x1p-126f ? x * 0 : x; }
#define APPROXIMATE(name, result) \
  template <bool Flush> float name##_approx(float x) { x = flush_if(Flush, x); return flush_if(Flush, result); }
APPROXIMATE(exp2, exp2f(x)) APPROXIMATE(log2, log2f(x)) APPROXIMATE(sin, sinf(x)) APPROXIMATE(cos, cosf(x))
APPROXIMATE(sqrt, sqrtf(x)) APPROXIMATE(rsqrt, rsqrtf(x)) APPROXIMATE(reciprocal, 1 / x) APPROXIMATE(tanh, tanhf(x))
static float widen_half(u16 x) { return machine->widen_half(x); }
static u16 round_to_half(float x) { return machine->round_to_half(x); }

static void end_basic_block() {}
static int opaque(int x) { return x; }
template <class T> T anchored(T x) { return x; }
template <class T> T* unhoisted(T* at) { return at; }
static long long add_product(long long sum, int a, int b) { return u64(sum) + u64(1ll * a * b); }
template <class Section> void run_apart(const Section& section) { section(); }
static u32 shared_base() { return 1024; }
static void __syncthreads() { machine->sync_threads(0, 0); }
template <int Threads, int Barrier> void sync_threads() { machine->sync_threads(Barrier < 0 ? 3 + threadIdx.x / 128 : Barrier, Threads); }
static void await_turn() { machine->sync_threads(5 + threadIdx.x / 128, 256); }
template <int Warpgroups> static void pass_turn() {
  machine->arrive_threads(5 + (threadIdx.x / 128 + 1) % Warpgroups, 256);
}
static u32 __shfl_sync(u32, u32 word, int lane) { return machine->shuffle(word, lane); }
static u32 __shfl_xor_sync(u32, u32 word, int lanes) { return machine->shuffle(word, threadIdx.x % 32 ^ lanes); }
static bool __any_sync(u32 mask, bool x) {
  for (int lanes = 1; lanes < 32; lanes *= 2) x |= __shfl_xor_sync(mask, x, lanes) != 0;
  return x;
}
static void __syncwarp() { machine->sync_warp(); }
static void cluster_arrive() { machine->cluster_arrive(true); }
static void cluster_arrive_relaxed() { machine->cluster_arrive(false); }
static void cluster_wait() { machine->cluster_wait(); }
static void fail_assertion(const char* message, const char* file, u32 line) { machine->fail_assertion(message, file, line); }

template <int Bytes, int = 0> void read_global(u32* w, const void* at, u32 on) {
  if (!on) return;
  w[0] = 0;
  __builtin_memcpy(w, machine->global(at, Bytes), Bytes);
}
template <int Bytes, int = 0> void read_constant(u32* w, const void* at, u32 on) { read_global<Bytes>(w, at, on); }
template <int Bytes, int = 0> void write_global(void* at, const u32* w, u32 on) {
  if (on) __builtin_memcpy(machine->global(at, Bytes), w, Bytes);
}
template <int Bytes> void read_shared(u32* w, u32 at) { machine->read_shared(w, at, Bytes); }
template <int Bytes> void write_shared(u32 at, const u32* w) { machine->write_shared(at, w, Bytes); }
static void count_shared(u32 at, u32 on) { if (on) machine->count_shared(at); }
template <int Bytes> void write_cluster(u32 at, u32 block, const u32* w) { machine->write_cluster(block, at, w, Bytes); }
template <int Bytes> void read_matrix(u32* w, u32 at) { machine->read_matrix(w, at, Bytes / 4, false); }
template <int Bytes> void read_transposed(u32* w, u32 at) { machine->read_matrix(w, at, Bytes / 4, true); }
template <int Bytes> void write_matrix(u32 at, const u32* w) { machine->write_matrix(at, w, Bytes / 4, false); }
template <int Bytes> void write_transposed(u32 at, const u32* w) { machine->write_matrix(at, w, Bytes / 4, true); }

template <int Bytes, bool> u64 read_atomically(const void* at) {
  u64 bits = 0;
  __builtin_memcpy(&bits, machine->global(at, Bytes), Bytes);
  return bits;
}
template <int Bytes, bool> void write_atomically(void* at, u64 bits) { __builtin_memcpy(machine->global(at, Bytes), &bits, Bytes); }
template <int Bytes, bool System> u64 compare_and_swap(void* at, u64 expected, u64 desired) {
  const u64 old = read_atomically<Bytes, System>(at);
  if (old == expected) __builtin_memcpy(at, &desired, Bytes);
  return old;
}
#define ATOMIC(name, result) \
  template <class T> T atomic##name(T* at, T x) { \
    const T old = *static_cast<T*>(machine->global(at, sizeof(T))); \
    *at = result; \
    return old; \
  } \
  template <class T> T atomic##name##_system(T* at, T x) { return atomic##name(at, x); }
ATOMIC(Add, old + x) ATOMIC(Min, x < old ? x : old) ATOMIC(Max, x > old ? x : old)
ATOMIC(And, old & x) ATOMIC(Or, old | x) ATOMIC(Xor, old ^ x) ATOMIC(Exch, x)
static void __threadfence() {}
static void __threadfence_block() {}
static void __threadfence_system() {}

static void barrier_init(u32 barrier, u32 count) { machine->barrier_init(barrier, count); }
static void barrier_arrive(u32 barrier) { machine->barrier_arrive(barrier); }
static void barrier_arrive_in(u32 block, u32 barrier) { machine->barrier_arrive_in(block, barrier); }
static void barrier_expect(u32 barrier, u32 bytes) { machine->barrier_expect(barrier, bytes), machine->barrier_arrive(barrier); }
static u32 barrier_test(u32 barrier, u32 parity) { return machine->barrier_test(barrier, parity); }
template <int = 0> void barrier_wait(u32 barrier, u32 parity) { machine->barrier_wait(barrier, parity); }
template <int Bytes> void copy_async(u32 to, const void* from, u32 valid) { machine->copy_async(to, from, Bytes, valid); }
static void arrive_after_copies(u32 barrier) { machine->arrive_after_copies(barrier, true); }
static void wait_for_copies() { machine->commit_copies(), machine->wait_for_copies(0); }
static void let_later_kernels_start() {}
static void await_earlier_kernels() {}
static void fence_async() { machine->fence_async(); }
static void prefetch_map(const TensorMap*) {}
template <int Rank> void tma_load(u32 to, const TensorMap* map, u32 barrier, const int (&c)[Rank]) { machine->tma_load(to, map, barrier, c); }
template <int Rank> void tma_multicast(u32 to, const TensorMap* map, u32 barrier, const int (&c)[Rank]) { machine->tma_multicast(to, map, barrier, c); }
template <int Rank> void tma_store(const TensorMap* map, u32 from, const int (&c)[Rank]) { machine->tma_store(map, from, c, false); }
template <int Rank> void tma_add(const TensorMap* map, u32 from, const int (&c)[Rank]) { machine->tma_store(map, from, c, true); }
template <int Pending> void tma_store_wait() { machine->tma_store_wait(Pending); }
template <int Count> void give_up_registers() { machine->set_registers(Count, false); }
template <int Count> void claim_registers() { machine->set_registers(Count, true); }
template <int> void hold_here(u32*) {}

template <class T> constexpr simulated::Element element_of = simulated::Element::u8;
template <> constexpr simulated::Element element_of<signed char> = simulated::Element::i8;
template <> constexpr simulated::Element element_of<double> = simulated::Element::f64;
#define ELEMENT(T) template <> constexpr simulated::Element element_of<T> = simulated::Element::T;
ELEMENT(f16) ELEMENT(bf16) ELEMENT(tf32) ELEMENT(f8e4m3) ELEMENT(f8e5m2)
template <class T> u32 fma_pairs(u32 a, u32 b, u32 c) { return machine->fma_pairs(element_of<T>, a, b, c); }
template <int N, bool, class T> void add_global(T* at, const u32* w, u32 on) {
  if (!on) return;
  u32 sums[4] = {};
  read_global<N * sizeof(T)>(sums, at, on);
  for (u32 i = 0; 4 * i < N * sizeof(T); ++i)
    sums[i] = sizeof(T) == 4 ? __builtin_bit_cast(u32, __builtin_bit_cast(float, sums[i]) + __builtin_bit_cast(float, w[i]))
                             : fma_pairs<T>(sums[i], element_of<T> == simulated::Element::f16 ? 0x3c003c00 : 0x3f803f80, w[i]);
  write_global<N * sizeof(T)>(at, sums, on);
}
static u32 mask_and_set(u32 x, u32 mask, u32 ones) { return x & mask | ones; }
template <class T> u32 widen_fp8_pair(u16 pair) {
  const auto widen = [](u32 x) -> u32 {
    if (element_of<T> == simulated::Element::f8e5m2) return x << 8;
    return (x & 0x7f) == 0x7f ? 0x7fff : round_to_half(widen_half((x & 0x80) << 8 | (x & 0x7f) << 7) * 256);
  };
  return widen(pair & 0xff) | widen(pair >> 8) << 16;
}
template <class T> void widen_fp8(u32* halves, u32 word) { halves[0] = widen_fp8_pair<T>(word), halves[1] = widen_fp8_pair<T>(word >> 16); }
template <class A, class B> void mma_sync(void* d, const u32* a, const u32* b) { machine->mma_sync(element_of<A>, element_of<B>, d, a, b); }
template <int N, class T, class U, bool A, bool B> void wgmma(Wgmma<N, T, U, A, B>, void* d, u64 a, u64 b, bool accumulate) {
  machine->wgmma({element_of<T>, element_of<U>, N, A, B, accumulate, d, nullptr, a, b});
}
template <int N, class T, class U, bool A, bool B> void wgmma(Wgmma<N, T, U, A, B>, void* d, const u32* a, u64 b, bool accumulate) {
  machine->wgmma({element_of<T>, element_of<U>, N, A, B, accumulate, d, a, 0, b});
}
static void wgmma_fence() { machine->wgmma_fence(); }
static void wgmma_commit() { machine->wgmma_commit(); }
template <int Pending> void wgmma_wait() { machine->wgmma_wait(Pending); }
template <int> void pin(void*) {}
} // namespace tj

// Calls `kernel` with one parameter from each pointer.
template <class... P> void call_with(void (*kernel)(P...), void** pointers) {
  struct Call {
    Call(void (*function)(P...), P... parameters) { function(parameters...); }
  };
  Call{kernel, *static_cast<P*>(*pointers++)...};
}
