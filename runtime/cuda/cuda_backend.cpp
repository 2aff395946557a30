#include "cuda/cuda_backend.h"

#include "cuda/pool.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>

#include <map>

namespace tilejit::runtime {
namespace {

/// "L2_CACHE_SIZE" becomes "L2CacheSize".
std::string camel_case(StringRef name) {
  std::string result;
  for (size_t i = 0; i < name.size(); ++i)
    if (name[i] != '_') result += i == 0 || name[i - 1] == '_' ? name[i] : llvm::toLower(name[i]);
  return result;
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

class CudaBackend;
SmallVector<CudaBackend*> opened();

class CudaBackend : public detail::Backend {
public:
  explicit CudaBackend(int index) : index_(index) {
    driver_.check(driver_.DeviceGet(&gpu_.device, index), "opening the GPU");
    driver_.check(driver_.DevicePrimaryCtxRetain(&gpu_.primary, gpu_.device), "creating a context");
    has_pools_ = gpu_.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  }

  bool is_gpu() const override { return true; }
  int index() const override { return index_; }

  std::string name() const override {
    std::array<char, 256> model = {};
    driver_.check(driver_.DeviceGetName(model.data(), model.size(), gpu_.device),
                  "reading the GPU's name");
    return fmt::format("{} (cuda:{})", model.data(), index_);
  }

  std::string arch() const override { return gpu_.arch(); }
  int sms() const override { return gpu_.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT); }

  std::vector<Device::Attribute> attributes() const override {
    static constexpr std::pair<const char*, int> known[] = {
#include "device_attributes.inc"
    };
    std::vector<Device::Attribute> found;
    DenseSet<int> seen; // some have a second, deprecated name
    for (const auto& [name, number] : known)
      if (int value = 0; seen.insert(number).second &&
                         driver_.DeviceGetAttribute(&value, static_cast<CUdevice_attribute>(number),
                                                    gpu_.device) == CUDA_SUCCESS)
        found.push_back({camel_case(name), value});
    return found;
  }

  std::shared_ptr<void> allocate(size_t bytes, Location at) override {
    const ContextScope scope = gpu_.enter();
    CUdeviceptr address = 0;
    driver_.check(driver_.MemAlloc(&address, bytes),
                  fmt::format("allocating {} bytes", bytes).c_str(), at);
    return {std::bit_cast<void*>(address), [this](void* pointer) {
              const ContextScope freeing = gpu_.enter();
              driver_.MemFree(address_of(pointer));
            }};
  }

  std::shared_ptr<void> allocate_on(const Stream& stream, size_t bytes, Location at) override {
    if (is_capturing(stream.handle()))
      fail(at, "a tensor cannot be made on a stream that is being captured; use a Temporary");
    if (!has_pools_) return allocate(bytes, at);
    const ContextScope scope = gpu_.enter();
    return {pool_.take(stream.handle(), bytes, at), [this, stream](void* memory) {
              const ContextScope freeing = gpu_.enter();
              // A graph cannot free it, and may go on using it.
              if (!is_capturing(stream.handle())) pool_.give_back(stream.handle(), memory);
            }};
  }

  void lend(void* stream, size_t bytes, Location at, function_ref<void(void*)> use) override {
    if (!has_pools_) return Backend::lend(stream, bytes, at, use); // whose release waits
    const ContextScope scope = gpu_.enter();
    void* const memory = pool_.take(stream, bytes, at);
    const auto give_back = llvm::make_scope_exit([&] { pool_.give_back(stream, memory); });
    use(memory);
  }

  std::shared_ptr<void> allocate_pinned(size_t bytes, Location at) {
    const ContextScope scope = gpu_.enter();
    void* memory = nullptr;
    driver_.check(
        driver_.MemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
        fmt::format("pinning {} bytes", bytes).c_str(), at);
    return {memory, [this](void* finished) {
              for (CudaBackend* backend : opened()) backend->wait_for_all();
              const ContextScope freeing = gpu_.enter();
              driver_.MemFreeHost(finished);
            }};
  }

  void check_pointer(const void* pointer, Location at) override {
    const ContextScope scope = gpu_.enter();
    unsigned memory = 0, is_managed = 0;
    int ordinal = 0;
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void* answers[] = {&memory, &is_managed, &ordinal};
    driver_.check(driver_.PointerGetAttributes(3, wanted, answers, address_of(pointer)),
                  "looking up a pointer", at);
    if (memory == 0 && !gpu_.attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS))
      fail(at, "this is a host pointer, which {} cannot reach; copy it with Tensor::from_host",
           name());
    if (memory == CU_MEMORYTYPE_DEVICE && !is_managed && ordinal != index_)
      fail(at, "this pointer is on cuda:{}, not on {}; wrap it with its own device", ordinal,
           name());
  }

  void copy(void* to, const void* from, size_t bytes) override {
    synchronize(std::nullopt);
    const ContextScope scope = gpu_.enter();
    driver_.check(driver_.Memcpy(address_of(to), address_of(from), bytes), "copying");
    synchronize(nullptr);
  }

  void copy_on(void* stream, void* to, const void* from, size_t bytes) override {
    const ContextScope scope = gpu_.enter();
    driver_.check(
        driver_.MemcpyAsync(address_of(to), address_of(from), bytes, static_cast<CUstream>(stream)),
        "copying");
  }

  void fill_on(void* stream, void* to, std::uint8_t byte, size_t bytes) override {
    const ContextScope scope = gpu_.enter();
    driver_.check(driver_.MemsetD8Async(address_of(to), byte, bytes, static_cast<CUstream>(stream)),
                  "clearing memory");
  }

  std::shared_ptr<void> new_stream() override {
    const ContextScope scope = gpu_.enter();
    CUstream stream = nullptr;
    driver_.check(driver_.StreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
    return {stream, [this](CUstream finished) { driver_.StreamDestroy(finished); }};
  }

  void synchronize(std::optional<void*> stream) override {
    const ContextScope scope = gpu_.enter();
    driver_.check(stream ? driver_.StreamSynchronize(static_cast<CUstream>(*stream))
                         : wait_for_all(),
                  "waiting for kernels");
  }

  std::shared_ptr<void> record(void* stream) override {
    const ContextScope scope = gpu_.enter();
    CUevent event = nullptr;
    driver_.check(driver_.EventCreate(&event, CU_EVENT_DEFAULT), "creating an event");
    std::shared_ptr<void> owner(event, driver_.EventDestroy);
    driver_.check(driver_.EventRecord(event, static_cast<CUstream>(stream)), "recording an event");
    return owner;
  }

  bool is_done(void* event) override {
    const ContextScope scope = gpu_.enter();
    const CUresult state = driver_.EventQuery(static_cast<CUevent>(event));
    if (state != CUDA_ERROR_NOT_READY) driver_.check(state, "asking about an event");
    return state == CUDA_SUCCESS;
  }

  void wait(std::optional<void*> stream, void* event) override {
    const ContextScope scope = gpu_.enter();
    driver_.check(stream ? driver_.StreamWaitEvent(static_cast<CUstream>(*stream),
                                                   static_cast<CUevent>(event), 0)
                         : driver_.EventSynchronize(static_cast<CUevent>(event)),
                  "waiting for an event");
  }

  double seconds_between(void* start, void* stop) override {
    const ContextScope scope = gpu_.enter();
    float milliseconds = 0;
    driver_.check(driver_.EventElapsedTime(&milliseconds, static_cast<CUevent>(start),
                                           static_cast<CUevent>(stop)),
                  "timing");
    return milliseconds / 1e3;
  }

  bool is_capturing(void* stream) override {
    const ContextScope scope = gpu_.enter();
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    driver_.StreamIsCapturing(static_cast<CUstream>(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  bool has_dependent_launch() const override {
    return allows_dependent_launch() && codegen::Target::named(arch()).has_dependent_launch();
  }

  detail::Replay capture(const Stream& stream, function_ref<void(const Stream&)> enqueue) override {
    return capture_graph(gpu_, stream, enqueue);
  }

  double time(const Stream& stream, const std::function<void(const Stream&)>& enqueue) override {
    return time_graph(gpu_, stream, enqueue);
  }

  std::unique_ptr<detail::Executable> prepare(std::shared_ptr<Variant> variant) override {
    return load_kernel(gpu_, std::move(variant));
  }

private:
  CUresult wait_for_all() const {
    const ContextScope scope = gpu_.enter();
    return driver_.CtxSynchronize();
  }

  const Driver& driver_ = Driver::get();
  Gpu gpu_{driver_};
  bool has_pools_ = false;
  Pool pool_{gpu_};
  int index_;
};

struct Backends {
  std::mutex mutex;
  std::map<int, CudaBackend> by_index;

  static Backends& get() {
    static auto* const backends = new Backends;
    return *backends;
  }
};

SmallVector<CudaBackend*> opened() {
  const std::lock_guard lock(Backends::get().mutex);
  SmallVector<CudaBackend*> list;
  for (auto& [index, backend] : Backends::get().by_index) list.push_back(&backend);
  return list;
}

} // namespace

int gpu_count() {
  int count = 0;
  if (Driver::trouble().empty()) Driver::get().DeviceGetCount(&count);
  return count;
}

std::string why_no_gpu() {
  return Driver::trouble().empty() ? "the NVIDIA driver finds no GPU" : Driver::trouble();
}

detail::Backend& cuda_backend(int index) {
  Driver::get();
  if (index < 0 || index >= gpu_count())
    fail({}, "there is no GPU {}: this machine has {}", index, gpu_count());
  const std::lock_guard lock(Backends::get().mutex);
  return Backends::get().by_index.try_emplace(index, index).first->second;
}

bool has_gpu(const std::string& arch) {
  return llvm::any_of(llvm::seq(0, gpu_count()), [&](int index) {
    Gpu gpu{Driver::get()};
    return gpu.driver.DeviceGet(&gpu.device, index) == CUDA_SUCCESS && gpu.arch() == arch;
  });
}

std::shared_ptr<void> allocate_pinned(size_t bytes, Location at) {
  // Any context will do, and a new one would cost memory on its GPU.
  if (opened().empty()) cuda_backend(0);
  return opened().front()->allocate_pinned(bytes, at);
}

void synchronize_gpus() {
  for (CudaBackend* backend : opened()) backend->synchronize(std::nullopt);
}

} // namespace tilejit::runtime
