// A·B over all the machine's GPUs. Each multiplies its own stretch of K, and NCCL adds the partial
// products, on the same streams.
#include "../support/measure.h"

#include <cuda_runtime.h>
#include <nccl.h>

namespace {

using namespace example;

void require(ncclResult_t status, tj::Location at = tj::Location::here()) {
  if (status != ncclSuccess) throw tj::Error(ncclGetErrorString(status), at);
}

struct Shard {
  tj::Stream stream;
  tj::Tensor a, b, sum;
};

void run(int64_t n, int64_t k) {
  // With none, opening the first says why.
  const int gpus = std::max(tj::Device::cuda_count(), 1);
  const tj::Tensor a = random({n, k}, tj::f16), b = random({k, n}, tj::f16);

  std::vector<Shard> shards;
  for (int i = 0; i < gpus; ++i) {
    const tj::Device gpu = tj::Device::cuda(i);
    const auto stretch = [&](const tj::Tensor& whole, int axis) {
      const tj::Tensor part = whole.slice(axis, k * i / gpus, k * (i + 1) / gpus);
      return tj::Tensor::from_host(gpu, part.to_host<float>(), part.shape(), tj::f16);
    };
    shards.push_back(
        {gpu.new_stream(), stretch(a, 1), stretch(b, 0), tj::Tensor::empty(gpu, {n, n}, tj::f32)});
  }
  std::vector<ncclComm_t> communicators(gpus);
  require(ncclCommInitAll(communicators.data(), gpus, nullptr));

  const auto multiply = [&] {
    for (const Shard& shard : shards)
      kernels::matmul(shard.a, shard.b, shard.sum).launch(shard.stream);
    require(ncclGroupStart());
    for (int i = 0; i < gpus; ++i)
      require(ncclAllReduce(shards[i].sum.data(), shards[i].sum.data(), n * n, ncclFloat, ncclSum,
                            communicators[i],
                            static_cast<cudaStream_t>(shards[i].stream.handle())));
    require(ncclGroupEnd());
    for (const Shard& shard : shards) shard.stream.synchronize();
  };

  const Floats rows = a.to_host<float>(), columns = b.permute({1, 0}).to_host<float>();
  for (const Shard& shard : shards)
    check(
        multiply, shard.sum,
        [&](int64_t i) {
          return std::inner_product(&rows[i / n * k], &rows[i / n * k] + k, &columns[i % n * k],
                                    0.0);
        },
        1e-3);
  fmt::print("The product is right on {} GPU{}\n", gpus, gpus == 1 ? "" : "s");
  for (ncclComm_t communicator : communicators) require(ncclCommDestroy(communicator));
}

} // namespace

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Multiplies N x K by K x N, with K shared among all GPUs.");
    const int64_t n = options.size("-N", "rows and columns of the product", 512, 512),
                  k = options.size("-K", "the shared extent", 4096, 4096);
    options.finish();
    run(n, k);
  });
}
