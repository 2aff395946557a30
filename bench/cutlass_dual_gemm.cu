// (A·B + A·C)² with CUTLASS: one GEMM writes A·B, and a second adds A·C to it and squares the sum
// in its epilogue. An optional peer of the benchmark, which `./dev bench` builds with nvcc -O3.
#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/util/packed_stride.hpp>

namespace peer {

using cute::Int;
using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;

struct SquareIfArguments {
  bool on = false;
};

template <class T> struct SquareIf {
  using Arguments = SquareIfArguments;
  CUTLASS_HOST_DEVICE T operator()(const T& x, const Arguments& arguments) const {
    return arguments.on ? cutlass::multiplies<T>()(x, x) : x;
  }
};

template <int M, int N, int Cluster, class Mainloop, class Epilogue> struct Product {
  using Tile = cute::Shape<Int<M>, Int<N>, Int<64>>;
  using Blocks = cute::Shape<Int<Cluster>, Int<1>, Int<1>>;
  using Output = typename cutlass::epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Blocks,
      cutlass::epilogue::collective::EpilogueTileAuto, float, float, Half, Rows, 8, Half, Rows, 8,
      Epilogue, cutlass::epilogue::fusion::LinCombEltAct<SquareIf, Half, float>>::CollectiveOp;
  using Loop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Half, Rows, 8, Half, Rows, 8, float,
      Tile, Blocks,
      cutlass::gemm::collective::StageCountAutoCarveout<int(
          sizeof(typename Output::SharedStorage))>,
      Mainloop>::CollectiveOp;
  using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Loop, Output>;

  static bool run(const Half* a, const Half* b, Half* out, int n, bool is_second,
                  cudaStream_t stream) {
    using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
    const auto packed = [&](auto stride) {
      return cutlass::make_cute_packed_stride(stride, {n, n, 1});
    };
    const auto stride = packed(typename Kernel::StrideD());
    typename Gemm::Arguments arguments{
        cutlass::gemm::GemmUniversalMode::kGemm,
        {n, n, n},
        {a, packed(typename Kernel::StrideA()), b, packed(typename Kernel::StrideB())},
        {{}, out, stride, out, stride}};
    arguments.epilogue.thread.beta = is_second;
    arguments.epilogue.thread.activation.on = is_second;
    arguments.scheduler.max_swizzle_size = n >= 4096 ? 4 : 1;
    return Gemm().run(arguments, nullptr, stream) == cutlass::Status::kSuccess;
  }
};

} // namespace peer

extern "C" bool cutlass_dual_gemm(int configuration, const peer::Half* a, const peer::Half* b,
                                  const peer::Half* c, peer::Half* out, int n,
                                  cudaStream_t stream) {
  namespace gemm = cutlass::gemm;
  namespace epilogue = cutlass::epilogue;
  const auto run = std::array{peer::Product<128, 256, 2, gemm::KernelTmaWarpSpecializedCooperative,
                                            epilogue::TmaWarpSpecializedCooperative>::run,
                              peer::Product<64, 128, 1, gemm::KernelTmaWarpSpecializedPingpong,
                                            epilogue::TmaWarpSpecialized>::run,
                              peer::Product<64, 32, 1, gemm::KernelTmaWarpSpecializedPingpong,
                                            epilogue::TmaWarpSpecialized>::run}[configuration];
  return run(a, b, out, n, false, stream) && run(a, c, out, n, true, stream);
}
