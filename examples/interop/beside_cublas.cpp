// A two-layer network in a program that belongs to the CUDA runtime: its memory, its stream and its
// graph. cuBLAS does the products, and a tile kernel the bias and activation between them.
#include "../support/measure.h"

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <random>

namespace {

using namespace example;

const tj::Kernel bias_relu("bias_relu", [](tj::View x, tj::View bias) {
  const tj::Tile i = tj::bid(0), j = tj::bid(1);
  tj::store(x, {i, j}, tj::maximum(tj::load(x, {i, j}, {8, 256}) + tj::load(bias, {j}, {256}), 0));
});

void require(cudaError_t status, tj::Location at = tj::Location::here()) {
  if (status != cudaSuccess) throw tj::Error(cudaGetErrorString(status), at);
}

void require(cublasStatus_t status, tj::Location at = tj::Location::here()) {
  if (status != CUBLAS_STATUS_SUCCESS) throw tj::Error(cublasGetStatusString(status), at);
}

struct Buffer {
  explicit Buffer(int64_t count) : host(count) {
    static std::mt19937 generator;
    for (float& x : host) x = std::uniform_real_distribution<float>(-1, 1)(generator);
    require(cudaMalloc(&data, count * sizeof(float)));
    require(cudaMemcpy(data, host.data(), count * sizeof(float), cudaMemcpyHostToDevice));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { cudaFree(data); }

  Floats host;
  float* data = nullptr;
};

void run(int n) {
  const tj::Device device = tj::Device::cuda(0);
  const Buffer x(n * n), weights(n * n), bias(n), hidden(n * n), out(n * n);
  cudaStream_t stream = nullptr;
  cublasHandle_t cublas = nullptr;
  require(cudaStreamCreate(&stream));
  require(cublasCreate(&cublas));
  require(cublasSetStream(cublas, stream));

  const auto wrap = [&](const Buffer& matrix) {
    return tj::Tensor::wrap(device, matrix.data, {n, n}, {n, 1}, tj::f32);
  };
  const auto layer = [&](const Buffer& from, const Buffer& to) {
    const float one = 1, zero = 0;
    require(cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, weights.data, n, from.data,
                        n, &zero, to.data, n));
  };
  const auto network = [&] {
    layer(x, hidden);
    bias_relu.launch(tj::Stream::wrap(device, stream), {tj::cdiv(n, 8), tj::cdiv(n, 256)},
                     wrap(hidden), tj::Tensor::wrap(device, bias.data, {n}, {1}, tj::f32));
    layer(hidden, out);
  };

  const auto times_weights = [&](const auto& matrix, int64_t i) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += double{matrix[i / n * n + k]} * weights.host[k * n + i % n];
    return sum;
  };
  std::vector<double> activations(n * n);
  for (int i = 0; i < n * n; ++i)
    activations[i] = std::max(times_weights(x.host, i) + bias.host[i % n], 0.0);
  const auto expected = [&](int64_t i) { return times_weights(activations, i); };

  // The kernel's first launch, and so its compilation, comes during the capture.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  network();
  require(cudaStreamEndCapture(stream, &graph));
  require(cudaGraphInstantiate(&replay, graph));
  check([&] { require(cudaGraphLaunch(replay, stream)); }, wrap(out), expected, 1e-3);
  check(network, wrap(out), expected, 1e-3);
  fmt::print("cuBLAS, tilejit and cuBLAS again are right, as a graph and on a stream\n");

  require(cudaGraphExecDestroy(replay));
  require(cudaGraphDestroy(graph));
  require(cublasDestroy(cublas));
  require(cudaStreamDestroy(stream));
}

} // namespace

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(argc, argv, "Runs a tile kernel between two cuBLAS products. Needs a GPU.");
    const int64_t n = options.size("-N", "rows and columns", 300, 300);
    options.finish();
    if (n > 32768) throw tj::Error("-N may be at most 32768");
    run(static_cast<int>(n));
  });
}
