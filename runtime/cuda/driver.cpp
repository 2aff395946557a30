#include "cuda/driver.h"

#include <dlfcn.h>

namespace tilejit::runtime {
namespace {

void* open_library() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }

struct Loaded {
  Driver driver;
  std::string trouble = load();

  std::string load() {
    void* library = open_library();
    if (!library) return "no NVIDIA driver is installed (libcuda.so.1 was not found)";
    const char* too_old = "the NVIDIA driver is too old; update it to one for CUDA 12 or later";
    const auto find =
        reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
    if (!find) return too_old;
      // An unknown name gives success and a null pointer.
#define TILEJIT_FIND(name, version)                                                                \
  if (find("cu" #name, reinterpret_cast<void**>(&driver.name), version,                            \
           CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr) != CUDA_SUCCESS ||                          \
      !driver.name)                                                                                \
    return too_old;
    TILEJIT_DRIVER_FUNCTIONS(TILEJIT_FIND)
#undef TILEJIT_FIND
    const CUresult started = driver.Init(0);
    if (started == CUDA_SUCCESS) return "";
    const char* reason = "unknown error";
    driver.GetErrorString(started, &reason);
    return fmt::format("the NVIDIA driver did not start ({})", reason ? reason : "unknown error");
  }
};

const Loaded& loaded() {
  static const Loaded* const instance = new Loaded;
  return *instance;
}

const char* advice(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY: return "; free some tensors, or use smaller ones";
  case CUDA_ERROR_ASSERT:
    return "; the kernel's message is on stderr, and this process can use the GPU no more";
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
    return "; check each Tensor::wrap and assume_div_by, which TILEJIT_DEVICE=cpu helps with";
  case CUDA_ERROR_INVALID_IMAGE:
  case CUDA_ERROR_NO_BINARY_FOR_GPU:
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return "; the driver is older than NVRTC, so update it or point TILEJIT_NVRTC at an older "
           "NVRTC";
  default: return "";
  }
}

} // namespace

const Driver& Driver::get() {
  if (!trouble().empty()) fail({}, "no GPU can be used: {}. Device::cpu() needs none", trouble());
  return loaded().driver;
}

const std::string& Driver::trouble() { return loaded().trouble; }

int Driver::version() {
  int version = 0;
  if (void* library = open_library())
    if (void* ask = dlsym(library, "cuDriverGetVersion"))
      reinterpret_cast<PFN_cuDriverGetVersion_v2020>(ask)(&version);
  return version;
}

void Driver::report(CUresult result, const char* doing, Location at) const {
  const char *name = nullptr, *description = nullptr;
  GetErrorName(result, &name);
  GetErrorString(result, &description);
  fail(at, "CUDA failed while {}: {} ({}){}", doing, description ? description : "unknown error",
       name ? name : "?", advice(result));
}

ContextScope::ContextScope(const Driver& driver, CUdevice device, CUcontext primary)
    : driver_(driver) {
  CUcontext current = nullptr;
  CUdevice its_device = -1;
  driver.CtxGetCurrent(&current);
  if (current == primary ||
      (current && driver.CtxGetDevice(&its_device) == CUDA_SUCCESS && its_device == device))
    return;
  // If this fails, as after the driver has shut down, so does the call that needs the context.
  pushed_ = driver.CtxPushCurrent(primary) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.CtxPopCurrent(&popped);
}

} // namespace tilejit::runtime
