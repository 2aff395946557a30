// A CUDA driver with two H100s of 1 GiB that run nothing. It keeps contexts and memory, insists
// that a launch comes in its stream's context, and writes down what it was asked to launch. Only
// the first GPU has memory pools.
//
// MOCK_CUDA=old makes it a driver for CUDA 11, 12.4 one for that, and dead one that does not start.
// With MOCK_CUDA=future its GPUs are of capability 99.9, and with hmm they reach all host memory.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

struct CUctx_st {
  int device;
};

struct CUgraph_st {
  int kernels = 0;
};

struct CUstream_st {
  CUcontext context;
  CUgraph capture = nullptr;
};

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
  bool is_done = false; ///< only once it is waited for
};

namespace {

CUctx_st primaries[] = {{0}, {1}};
thread_local std::vector<CUcontext> contexts;
thread_local bool is_logging = false;
thread_local std::string log_text;
thread_local CUstream last_stream = nullptr;
std::atomic<long> launches = 0, taken_from_pools = 0, waits = 0, graphs_and_events = 0;

struct Allocation {
  size_t bytes;
  int device; ///< -1 for pinned memory
};
std::mutex mutex;
std::map<CUdeviceptr, Allocation> allocations;

bool is(std::string_view mode) {
  const char* chosen = std::getenv("MOCK_CUDA");
  return chosen && mode == chosen;
}

template <class To, class From> CUresult answer(To* to, From value) {
  *to = value;
  return CUDA_SUCCESS;
}

CUresult needs_context() { return contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS; }
CUresult needs_context_of(CUstream stream) {
  return stream && !contexts.empty() && stream->context != contexts.back()
             ? CUDA_ERROR_INVALID_CONTEXT
             : needs_context();
}
CUresult wait() {
  ++waits;
  return needs_context();
}
template <class... Args> void note(fmt::format_string<Args...> format, Args&&... args) {
  if (is_logging) log_text += fmt::format(format, std::forward<Args>(args)...);
}
CUresult unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }
void* host(CUdeviceptr address) { return std::bit_cast<void*>(address); }

} // namespace

#pragma GCC visibility push(default)
extern "C" {

/// What this thread has launched since it last asked.
const char* mock_log() {
  thread_local std::string taken;
  is_logging = true;
  return (taken = std::exchange(log_text, "")).c_str();
}
void mock_stop_logging() { is_logging = false; }
CUstream mock_last_stream() { return last_stream; }
long mock_launches() { return launches; }
/// How often the host has had to wait for a GPU.
long mock_waits() { return waits; }
long mock_allocations() {
  const std::lock_guard lock(mutex);
  return static_cast<long>(allocations.size()) + taken_from_pools + graphs_and_events;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t,
                          CUdriverProcAddressQueryResult*) {
  if (is("old") && version >= 12000) return answer(function, nullptr);
  void* self = dlopen("libcuda.so.1", RTLD_NOW);
  for (const char* suffix : {"_v2", ""})
    if (void* found = dlsym(self, (std::string(name) + suffix).c_str()))
      return answer(function, found);
  return answer(function, reinterpret_cast<void*>(unsupported));
}

CUresult cuInit(unsigned) { return is("dead") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) {
  return answer(version, is("old") ? 11080 : is("12.4") ? 12040 : 99000);
}
CUresult cuGetErrorName(CUresult, const char** name) { return answer(name, "MOCK_ERROR"); }
CUresult cuGetErrorString(CUresult, const char** text) { return answer(text, "the mock refuses"); }

CUresult cuDeviceGetCount(int* count) { return answer(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int index) { return answer(device, index); }
CUresult cuDeviceGetName(char* name, int, CUdevice) {
  return answer(fmt::format_to(name, "Mock"), '\0');
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  switch (which) {
  case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return answer(value, device == 0);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, is("future") ? 99 : 9);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, is("future") ? 9 : 0);
  case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: return answer(value, is("hmm"));
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, 132);
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return answer(value, 227 * 1024);
  default: return answer(value, 0);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return answer(context, &primaries[device]);
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return answer(context, contexts.empty() ? nullptr : contexts.back());
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return contexts.empty() ? needs_context() : answer(device, contexts.back()->device);
}
CUresult cuCtxPushCurrent(CUcontext context) { return answer(&contexts.emplace_back(), context); }
CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() { return wait(); }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return answer(stream, new CUstream_st{contexts.back()});
}
CUresult cuStreamSynchronize(CUstream) { return wait(); }
CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  ++graphs_and_events;
  return answer(&stream->capture, new CUgraph_st);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return answer(status, stream && stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                  : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return answer(graph, std::exchange(stream->capture, nullptr));
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  ++graphs_and_events;
  return answer(ready, reinterpret_cast<CUgraphExec>(new CUgraph_st(*graph)));
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  if (stream && stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  note("graph of {} kernels\n", reinterpret_cast<CUgraph>(graph)->kernels);
  return needs_context_of(stream);
}
CUresult cuGraphDestroy(CUgraph graph) {
  --graphs_and_events;
  delete graph;
  return CUDA_SUCCESS;
}
CUresult cuGraphExecDestroy(CUgraphExec graph) {
  return cuGraphDestroy(reinterpret_cast<CUgraph>(graph));
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  ++graphs_and_events;
  return answer(event, new CUevent_st);
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->time = std::chrono::steady_clock::now();
  return needs_context_of(stream);
}
CUresult cuEventQuery(CUevent event) {
  return event->is_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
CUresult cuEventSynchronize(CUevent event) {
  event->is_done = true;
  return wait();
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  if (!start->is_done && !stop->is_done) return CUDA_ERROR_NOT_READY;
  return answer(milliseconds,
                std::chrono::duration<float, std::milli>(stop->time - start->time).count());
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent, unsigned) {
  note("wait for an event\n");
  return needs_context_of(stream);
}
CUresult cuEventDestroy(CUevent event) {
  --graphs_and_events;
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes > 1 << 30) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::lock_guard lock(mutex);
  *address = reinterpret_cast<std::uintptr_t>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  return answer(&allocations[*address], Allocation{bytes, contexts.back()->device});
}

CUresult cuMemFree(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  allocations.erase(address);
  std::free(host(address));
  return wait();
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  CUdeviceptr address = 0;
  if (const CUresult failure = cuMemAlloc(&address, bytes)) return failure;
  const std::lock_guard lock(mutex);
  allocations[address].device = -1;
  return answer(memory, host(address));
}
CUresult cuMemFreeHost(void* memory) { return cuMemFree(std::bit_cast<CUdeviceptr>(memory)); }

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) {
  return answer(pool, std::bit_cast<CUmemoryPool>(&taken_from_pools));
}
/// Mapped, since tests count the calls of malloc. The size goes first.
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool,
                                 CUstream stream) {
  if (bytes > 1 << 30) return CUDA_ERROR_OUT_OF_MEMORY;
  ++taken_from_pools;
  note("take {} bytes\n", bytes);
  void* start =
      mmap(nullptr, 256 + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *static_cast<size_t*>(start) = 256 + bytes;
  *address = std::bit_cast<CUdeviceptr>(start) + 256;
  return needs_context_of(stream);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  --taken_from_pools;
  munmap(host(address - 256), *static_cast<size_t*>(host(address - 256)));
  return needs_context_of(stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  std::memcpy(host(to), host(from), bytes);
  note("copy {} bytes\n", bytes);
  return needs_context_of(stream);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  std::memcpy(host(to), host(from), bytes);
  return needs_context();
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  std::memset(host(to), value, bytes);
  note("clear {} bytes\n", bytes);
  return needs_context_of(stream);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* which, void** values,
                                CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  for (const auto& [start, allocation] : allocations)
    for (unsigned i = 0; i < count && address - start < allocation.bytes; ++i) {
      if (which[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *static_cast<int*>(values[i]) =
            allocation.device < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      if (which[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *static_cast<int*>(values[i]) = allocation.device;
    }
  return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  const bool is_ptx = std::memcmp(image, "//", 2) == 0;
  if (!is_ptx && std::memcmp(image, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
  return answer(library, std::bit_cast<CUlibrary>(image));
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char*) {
  return answer(kernel, std::bit_cast<CUkernel>(library));
}
CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) {
  return CUDA_SUCCESS;
}
CUresult cuKernelGetFunction(CUfunction*, CUkernel) { return needs_context(); }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, size_t) {
  return answer(blocks, 1);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* base, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  if (reinterpret_cast<std::uintptr_t>(map) % 64) return CUDA_ERROR_INVALID_VALUE;
  if (is_logging)
    log_text += fmt::format(
        "map {} {} {} {} {} {}\n", int{type}, base, fmt::join(extents, extents + rank, "x"),
        fmt::join(strides, strides + rank - 1, ","), fmt::join(box, box + rank, "x"), int{swizzle});
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned shared_bytes, CUstream stream, void**, void**) {
  if (const CUresult failure = needs_context_of(stream)) return failure;
  if (stream && stream->capture)
    return answer(&stream->capture->kernels, stream->capture->kernels + 1);
  ++launches;
  last_stream = stream;
  note("launch on {}: {} x {}, {} bytes\n", contexts.back()->device, blocks, threads, shared_bytes);
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void**, void**) {
  if (config->attrs[0].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
    note("start early\n");
  return cuLaunchKernel(function, config->gridDimX, 1, 1, config->blockDimX, 1, 1,
                        config->sharedMemBytes, config->hStream, nullptr, nullptr);
}
}
#pragma GCC visibility pop
