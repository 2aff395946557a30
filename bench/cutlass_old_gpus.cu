// A·B and (A·B + A·C)² with CUTLASS's kernels for Turing and Ampere. An optional peer of the
// benchmark, which `./dev bench` builds with nvcc -O3.
#include <cutlass/cutlass.h>

#include <array>
#include <cutlass/epilogue/thread/linear_combination_generic.h>
#include <cutlass/gemm/device/gemm.h>

namespace peer {

using cutlass::gemm::GemmShape;
using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Turing = cutlass::arch::Sm75;
using Ampere = cutlass::arch::Sm80;

template <class T> struct Square {
  CUTLASS_HOST_DEVICE T operator()(const T& x) const { return cutlass::multiplies<T>()(x, x); }
};

template <class Arch, int M, int N, int K, int WarpM, int WarpN, int Stages> struct Product {
  template <class Epilogue>
  static bool once(const Half* a, const Half* b, Half* out, int n, float beta,
                   cudaStream_t stream) {
    using Gemm = cutlass::gemm::device::Gemm<
        Half, Rows, Half, Rows, Half, Rows, float, cutlass::arch::OpClassTensorOp, Arch,
        GemmShape<M, N, K>, GemmShape<WarpM, WarpN, K>,
        GemmShape<16, 8, std::is_same_v<Arch, Turing> ? 8 : 16>, Epilogue,
        cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, Stages>;
    return Gemm()({{n, n, n}, {a, n}, {b, n}, {out, n}, {out, n}, {1, beta}}, nullptr, stream) ==
           cutlass::Status::kSuccess;
  }

  /// With no `c`, it is a plain product.
  static bool run(const Half* a, const Half* b, const Half* c, Half* out, int n,
                  cudaStream_t stream) {
    namespace epilogue = cutlass::epilogue::thread;
    return once<epilogue::LinearCombination<Half, 8, float, float>>(a, b, out, n, 0, stream) &&
           (!c || once<epilogue::LinearCombinationGeneric<Square, Half, 8, float, float>>(
                      a, c, out, n, 1, stream));
  }
};

template <class Arch>
bool run(int configuration, const Half* a, const Half* b, const Half* c, Half* out, int n,
         cudaStream_t stream) {
  constexpr bool is_turing = std::is_same_v<Arch, Turing>;
  constexpr int few = is_turing ? 2 : 3, many = is_turing ? 2 : 5, deep = is_turing ? 32 : 64;
  return std::array{Product<Arch, 128, 256, deep, 64, 64, few>::run,
                    Product<Arch, 256, 128, 32, 64, 64, few>::run,
                    Product<Arch, 128, 128, 32, 64, 64, many>::run,
                    Product<Arch, 128, 128, 64, 64, 64, few>::run,
                    Product<Arch, 64, 128, deep, 32, 64, few>::run,
                    Product<Arch, 64, 64, 64, 32, 32, many>::run,
                    Product<Arch, 64, 64, 32, 32, 32, many>::run}[configuration](a, b, c, out, n,
                                                                                 stream);
}

} // namespace peer

extern "C" bool cutlass_sm75(int configuration, const peer::Half* a, const peer::Half* b,
                             const peer::Half* c, peer::Half* out, int n, cudaStream_t stream) {
  return peer::run<peer::Turing>(configuration, a, b, c, out, n, stream);
}

extern "C" bool cutlass_sm80(int configuration, const peer::Half* a, const peer::Half* b,
                             const peer::Half* c, peer::Half* out, int n, cudaStream_t stream) {
  return peer::run<peer::Ampere>(configuration, a, b, c, out, n, stream);
}
