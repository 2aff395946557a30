// Takes tensors through DLPack, to hand back their transposes or to copy them, for test_dlpack.py.
#include <tilejit/kernels.h>
#include <tilejit/tilejit.h>

namespace {

template <class Convert> const char* guarded(Convert convert) {
  static std::string message;
  try {
    convert();
    return nullptr;
  } catch (const tilejit::Error& error) {
    return (message = error.what()).c_str();
  }
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* dltensor(DLManagedTensor* in, DLManagedTensor** out, const char** dtype) {
  return guarded([&] {
    const tilejit::Tensor x = tilejit::from_dlpack(in);
    *dtype = name_of(x.dtype());
    *out = tilejit::to_dlpack(x.permute({1, 0}));
  });
}

const char* dltensor_versioned(DLManagedTensorVersioned* in, DLManagedTensorVersioned** out,
                               const char** dtype) {
  return guarded([&] {
    const tilejit::Tensor x = tilejit::from_dlpack(in);
    *dtype = name_of(x.dtype());
    *out = tilejit::to_dlpack_versioned(x.permute({1, 0}));
  });
}

const char* copy(DLManagedTensorVersioned* from, DLManagedTensorVersioned* to) {
  return guarded([&] {
    const tilejit::Tensor x = tilejit::from_dlpack(from), out = tilejit::from_dlpack(to);
    tilejit::kernels::copy(x, out.slice(0, 0, x.shape(0))).launch(x.device().stream());
  });
}

const char* lend_unversioned(DLManagedTensorVersioned* in) {
  return guarded([&] { tilejit::from_dlpack(tilejit::to_dlpack(tilejit::from_dlpack(in))); });
}
}
#pragma GCC visibility pop
