#include "cuda/cuda_backend.h"

#include "cuda/pool.h"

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

  std::string arch() const override {
    const int sm = 10 * gpu_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                   gpu_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    return fmt::format("sm_{}{}", sm, sm == 90 ? "a" : "");
  }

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

  void lend(void* stream, size_t bytes, Location at, function_ref<void(void*)> use) override {
    if (has_pools_) return pool_.lend(static_cast<CUstream>(stream), bytes, at, use);
    Backend::lend(stream, bytes, at, use); // whose release waits for the GPU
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
    if (memory == 0 &&
        !gpu_.attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES))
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

  void clear(void* to, size_t bytes) override {
    const ContextScope scope = gpu_.enter();
    driver_.check(driver_.MemsetD8(address_of(to), 0, bytes), "clearing memory");
    synchronize(nullptr);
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
                         : driver_.CtxSynchronize(),
                  "waiting for kernels");
  }

  double time(const Stream& stream, const std::function<void(const Stream&)>& enqueue) override {
    return time_graph(gpu_, stream, enqueue);
  }

  std::unique_ptr<detail::Executable> prepare(std::shared_ptr<Variant> variant) override {
    return load_kernel(gpu_, std::move(variant));
  }

private:
  const Driver& driver_ = Driver::get();
  Gpu gpu_{driver_};
  bool has_pools_ = false;
  Pool pool_{gpu_};
  int index_;
};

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
  static std::mutex mutex;
  static auto* const backends = new std::map<int, CudaBackend>;
  const std::lock_guard lock(mutex);
  return backends->try_emplace(index, index).first->second;
}

} // namespace tilejit::runtime
