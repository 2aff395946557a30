// Reaching the CUDA driver, real or mock, behind the library's back.
#pragma once

#include "cuda/driver.h"

#include <dlfcn.h>

namespace test {

/// A function that only tests/mock/driver has; null under a real driver.
template <class Result> auto mock_function(const char* name) {
  return reinterpret_cast<Result (*)()>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

inline bool is_mock() { return mock_function<long>("mock_launches"); }

/// What this thread has launched since it last asked.
inline std::string mock_log() { return mock_function<const char*>("mock_log")(); }

inline CUcontext current_context() {
  CUcontext context = nullptr;
  tilejit::runtime::Driver::get().CtxGetCurrent(&context);
  return context;
}

/// Makes a GPU's primary context current while it lives, as a caller's cudaSetDevice would.
inline tilejit::runtime::ContextScope on_gpu(int index) {
  const auto& driver = tilejit::runtime::Driver::get();
  CUcontext primary = nullptr;
  driver.DevicePrimaryCtxRetain(&primary, index);
  return {driver, index, primary};
}

} // namespace test
