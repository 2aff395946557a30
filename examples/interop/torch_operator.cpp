// The C++ half of torch_operator.py. Tensors arrive through DLPack, so it needs nothing of PyTorch.
#include <tilejit/tilejit.h>

namespace tj = tilejit;

namespace {

const tj::Kernel swiglu("swiglu", [](tj::View gate, tj::View up, tj::View out) {
  const auto tile = [](const tj::View& x) {
    return tj::astype(tj::load(x, {tj::bid(0), tj::bid(1)}, {1, 1024}), tj::f32);
  };
  const tj::Tile g = tile(gate);
  tj::store(out, {tj::bid(0), tj::bid(1)},
            tj::astype(g / (1 + tj::exp(-g)) * tile(up), out.dtype()));
});

} // namespace

/// Takes over each of the three tensors that it sets to null. Returns null, or what went wrong.
extern "C" __attribute__((visibility("default"))) const char* launch_swiglu(DLManagedTensor** given,
                                                                            void* stream) {
  thread_local std::string message;
  try {
    std::vector<tj::Tensor> tensors;
    for (DLManagedTensor*& managed : std::span(given, 3)) {
      tensors.push_back(tj::from_dlpack(managed));
      managed = nullptr;
    }
    const tj::Tensor& out = tensors[2];
    swiglu.launch(tj::Stream::wrap(out.device(), stream),
                  {out.shape(0), tj::cdiv(out.shape(1), 1024)}, tensors[0], tensors[1], out);
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}
