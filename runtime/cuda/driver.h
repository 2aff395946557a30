// The CUDA driver, opened at run time so that the library loads on machines without one.
#pragma once

#include "support.h"

#include <cudaTypedefs.h>

namespace tilejit::runtime {

// Each function with the version of the ABI that we call it through.
// clang-format off
#define TILEJIT_DRIVER_FUNCTIONS(X) \
  X(CtxGetCurrent, 4000) X(CtxGetDevice, 2000) X(CtxPopCurrent, 4000) X(CtxPushCurrent, 4000) \
  X(CtxSynchronize, 2000) X(DeviceGet, 2000) X(DeviceGetAttribute, 2000) X(DeviceGetCount, 2000) \
  X(DeviceGetName, 2000) X(DevicePrimaryCtxRetain, 7000) X(EventCreate, 2000) \
  X(EventDestroy, 4000) X(EventElapsedTime, 2000) X(EventRecord, 2000) X(EventSynchronize, 2000) \
  X(GetErrorName, 6000) X(GetErrorString, 6000) X(GraphDestroy, 10000) X(GraphExecDestroy, 10000) \
  X(GraphInstantiateWithFlags, 11040) X(GraphLaunch, 10000) X(Init, 2000) \
  X(KernelGetFunction, 12000) X(KernelSetAttribute, 12000) X(LaunchKernel, 4000) \
  X(LibraryGetKernel, 12000) X(LibraryLoadData, 12000) X(MemAlloc, 3020) X(MemFree, 3020) \
  X(Memcpy, 4000) X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(PointerGetAttributes, 7000) X(StreamBeginCapture, 10010) X(StreamCreate, 2000) \
  X(StreamDestroy, 4000) X(StreamEndCapture, 10000) X(StreamSynchronize, 2000) \
  X(TensorMapEncodeTiled, 12000) X(ThreadExchangeStreamCaptureMode, 10010) \
  X(MemAllocFromPoolAsync, 11020) X(MemFreeAsync, 11020) X(MemPoolCreate, 11020) \
  X(MemPoolSetAttribute, 11020) X(MemcpyAsync, 4000) X(MemsetD8Async, 3020) X(MemHostAlloc, 2020) \
  X(MemFreeHost, 2000) X(EventQuery, 2000) X(StreamWaitEvent, 3020) X(StreamIsCapturing, 10000) \
  X(LaunchKernelEx, 11060)
// clang-format on

struct Driver {
  /// The driver, ready for use. Throws if there is none.
  static const Driver& get();
  /// Why there is none; empty if there is.
  static const std::string& trouble();
  /// The newest CUDA that it runs, as 12040 for 12.4; 0 if there is none. Does not start it.
  static int version();

  /// Throws unless `result` is success. `doing` completes "failed while ...".
  void check(CUresult result, const char* doing, Location at = {}) const {
    if (result != CUDA_SUCCESS) report(result, doing, at);
  }

#define TILEJIT_MEMBER(name, version) PFN_cu##name##_v##version name = nullptr;
  TILEJIT_DRIVER_FUNCTIONS(TILEJIT_MEMBER)
#undef TILEJIT_MEMBER

private:
  [[noreturn]] void report(CUresult result, const char* doing, Location at) const;
};

/// Makes a context of `device` current while it lives, and leaves the thread as it found it. The
/// caller's own context is used if it is on that device.
class ContextScope {
public:
  ContextScope(const Driver& driver, CUdevice device, CUcontext primary);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

private:
  const Driver& driver_;
  bool pushed_ = false;
};

/// While it lives, this thread's calls do not end a graph capture that is under way.
class CaptureGuard {
public:
  explicit CaptureGuard(const Driver& driver) : driver_(driver) {
    driver_.ThreadExchangeStreamCaptureMode(&mode_);
  }
  CaptureGuard(const CaptureGuard&) = delete;
  CaptureGuard& operator=(const CaptureGuard&) = delete;
  ~CaptureGuard() { driver_.ThreadExchangeStreamCaptureMode(&mode_); }

private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

} // namespace tilejit::runtime
