// The ready kernels behind a C interface, so that Python can time them beside their peers.
#include "tilejit/kernels.h"
#include "tilejit/tilejit.h"

#include <cstring>
#include <map>

namespace tj = tilejit;
namespace kernels = tj::kernels;

namespace {

using std::int64_t;
using Tensors = const std::vector<tj::Tensor>&;
using Numbers = const tj::Shape&;

// The two kernels of examples/demo.cpp, word for word, to time what a newcomer would write.
const tj::Kernel plain_row_sum("row_sum", [](tj::View x, tj::View out, int tile_k) {
  tj::Tile row = tj::bid(0);
  tj::Tile acc = tj::zeros({1, tile_k}, tj::f32);
  for (tj::Tile k : tj::range(tj::num_tiles(x, 1, tile_k)))
    acc = acc + tj::load(x, {row, k}, {1, tile_k});
  tj::store(out, {row}, tj::astype(tj::sum(acc, 1), out.dtype()));
});

const tj::Kernel plain_matmul("matmul", [](tj::View a, tj::View b, tj::View c, int tm, int tn,
                                           int tk) {
  tj::Tile i = tj::bid(0), j = tj::bid(1);
  tj::Tile acc = tj::zeros({tm, tn}, tj::f32);
  for (tj::Tile k : tj::range(tj::num_tiles(a, 1, tk)))
    acc = tj::mma(tj::load(a, {i, k}, {tm, tk}), tj::load(b, {k, j}, {tk, tn}), acc);
  tj::store(c, {i, j}, tj::astype(acc, c.dtype()));
});

enum class Epilogue { bias, relu, gelu, residual, row_max, all };

/// The plain matmul with work of its own after the loop. `maxima` has a column for each tile.
const tj::Kernel fused_matmul("fused_matmul", [](tj::View a, tj::View b, tj::View bias,
                                                 tj::View residual, tj::View maxima, tj::View c,
                                                 Epilogue epilogue) {
  const auto has = [&](Epilogue part) { return epilogue == part || epilogue == Epilogue::all; };
  const tj::Tile i = tj::bid(0), j = tj::bid(1);
  tj::Tile acc = tj::zeros({128, 256}, tj::f32);
  for (const tj::Tile k : tj::range(tj::num_tiles(a, 1, 64)))
    acc = tj::mma(tj::load(a, {i, k}, {128, 64}), tj::load(b, {k, j}, {64, 256}), acc);
  if (has(Epilogue::bias)) acc += tj::load(bias, {j}, {256});
  if (has(Epilogue::relu)) acc = tj::maximum(acc, 0);
  if (epilogue == Epilogue::gelu) {
    const tj::Tile half = acc * 0.5, inner = acc * tj::fma(acc * acc, 0.0356774081, 0.7978845608);
    acc = tj::fma(half, tj::tanh(inner, {.approx = true}), half);
  }
  if (has(Epilogue::residual)) acc += tj::load(residual, {i, j}, {128, 256});
  if (has(Epilogue::row_max)) tj::store(maxima, {i, j}, tj::max(acc, 1, {.keepdims = true}));
  tj::store(c, {i, j}, tj::astype(acc, c.dtype()));
});

const std::map<std::string, kernels::Call (*)(Tensors, Numbers)> makers = {
    {"plain_row_sum",
     [](Tensors t, Numbers n) {
       return kernels::Call(plain_row_sum, {t[0].shape(0)}, t[0], t[1], n.at(0));
     }},
    {"plain_matmul",
     [](Tensors t, Numbers n) {
       const tj::Grid grid(tj::cdiv(t[2].shape(0), n.at(0)), tj::cdiv(t[2].shape(1), n.at(1)));
       return kernels::Call(plain_matmul, grid, t[0], t[1], t[2], n[0], n[1], n.at(2));
     }},
    {"fused_matmul",
     [](Tensors t, Numbers n) {
       const tj::Grid grid(tj::cdiv(t[5].shape(0), 128), tj::cdiv(t[5].shape(1), 256));
       return kernels::Call(fused_matmul, grid, t[0], t[1], t[2], t[3], t[4], t[5],
                            Epilogue(n.at(0)));
     }},
    {"add", [](Tensors t, Numbers n) { return kernels::add(t[0], t[1], t[2], n); }},
    {"add_4d",
     [](Tensors t, Numbers n) {
       return kernels::add_4d(t[0], t[1], t[2], kernels::TiledAxes(n.at(0)));
     }},
    {"add_by_lanes", [](Tensors t, Numbers) { return kernels::add_by_lanes(t[0], t[1], t[2]); }},
    {"copy", [](Tensors t, Numbers n) { return kernels::copy(t[0], t[1], n); }},
    {"transpose", [](Tensors t, Numbers n) { return kernels::transpose(t[0], t[1], n); }},
    {"diagonal_scale",
     [](Tensors t, Numbers n) {
       return kernels::diagonal_scale(t[0], t[1], t[2], {n.at(0), n.at(1)}, n.at(2));
     }},
    {"row_sum", [](Tensors t, Numbers) { return kernels::row_sum(t[0], t[1]); }},
    {"row_cumsum", [](Tensors t, Numbers) { return kernels::row_cumsum(t[0], t[1]); }},
    {"softmax", [](Tensors t, Numbers) { return kernels::softmax(t[0], t[1]); }},
    {"layer_norm", [](Tensors t, Numbers) { return kernels::layer_norm(t[0], t[1], t[2], t[3]); }},
    {"rms_norm", [](Tensors t, Numbers) { return kernels::rms_norm(t[0], t[1], t[2]); }},
    {"matmul", [](Tensors t, Numbers n) { return kernels::matmul(t[0], t[1], t[2], n); }},
    {"dual_gemm",
     [](Tensors t, Numbers n) { return kernels::dual_gemm(t[0], t[1], t[2], t[3], n); }},
    {"attention",
     [](Tensors t, Numbers n) { return kernels::attention(t[0], t[1], t[2], t[3], n.at(0) != 0); }},
};

thread_local std::string text;

/// Returns null, or the message of what `action` threw.
template <class Action> const char* guarded(Action action) {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return (text = error.what()).c_str();
  }
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

struct TensorFields {
  void* data;
  int dtype, rank;
  int64_t shape[4], strides[4];
};

const char* tj_make(kernels::Call** call, const char* name, const TensorFields* fields,
                    int tensor_count, const int64_t* numbers, int number_count,
                    const tj::KernelOptions* options) {
  return guarded([&] {
    std::vector<tj::Tensor> tensors;
    for (const TensorFields& x : std::span(fields, tensor_count))
      tensors.push_back(tj::Tensor::wrap(tj::Device::cuda(0), x.data, {x.shape, x.shape + x.rank},
                                         {x.strides, x.strides + x.rank}, tj::DType(x.dtype)));
    const kernels::Call made = makers.at(name)(tensors, {numbers, numbers + number_count});
    *call = new kernels::Call(options ? made.with(*options) : made);
  });
}

const char* tj_launch(const kernels::Call* call, void* stream) {
  return guarded([&] { call->launch(tj::Stream::wrap(tj::Device::cuda(0), stream)); });
}

const char* tj_report(const kernels::Call* call) {
  guarded([&] { text = call->compile(tj::Device::cuda(0).arch()).report().text(); });
  return text.c_str();
}

/// For callers with no GPU memory of their own. The inputs are n x n, and hold f16 values.
const char* tj_dual_gemm_on_host(const float* a, const float* b, const float* c, float* out,
                                 int64_t n) {
  return guarded([&] {
    const tj::Device device = tj::Device::best();
    const auto upload = [&](const float* x) {
      return tj::Tensor::from_host(device, std::vector(x, x + n * n), {n, n}, tj::f16);
    };
    const tj::Tensor w = tj::Tensor::empty(device, {n, n}, tj::f32);
    const kernels::Call call = kernels::dual_gemm(upload(a), upload(b), upload(c), w);
    call.launch(device.stream());
    const std::vector<float> result = w.to_host<float>();
    std::copy(result.begin(), result.end(), out);
  });
}
}
#pragma GCC visibility pop
