#include "cuda/gpu.h"
#include "environment.h"
#include "nvrtc_library.h"
#include "parameters.h"

namespace tilejit::runtime {
namespace {

/// Libraries stay loaded: a launch that is still running, or a captured graph, may outlive its
/// Kernel.
CUkernel load_once(const Driver& driver, const Binary& binary, const std::string& symbol,
                   Location at) {
  static std::mutex mutex;
  static auto* const loaded = new DenseMap<const Binary*, CUkernel>;
  const std::lock_guard lock(mutex);
  CUkernel& kernel = (*loaded)[&binary];
  if (kernel) return kernel;
  CUlibrary library = nullptr;
  const std::string& image = binary.cubin.empty() ? binary.ptx : binary.cubin;
  driver.check(
      driver.LibraryLoadData(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
      "loading the kernel", at);
  driver.check(driver.LibraryGetKernel(&kernel, library, symbol.c_str()), "loading the kernel", at);
  return kernel;
}

class LoadedKernel : public detail::Executable {
public:
  LoadedKernel(const Gpu& gpu, std::shared_ptr<Variant> variant)
      : gpu_(gpu), variant_(std::move(variant)), config_(variant_->lowered().config) {
    const Driver& driver = gpu.driver;
    const Location at = variant_->function().at;
    const Binary& binary = variant_->binary();
    Nvrtc::get().check_driver(binary.cubin.empty(), at);
    const ContextScope scope = gpu.enter();
    const CaptureGuard guard(driver);

    kernel_ = load_once(driver, binary, variant_->lowered().symbol, at);
    CUfunction function = nullptr;
    driver.check(driver.KernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           config_.shared_bytes, kernel_, gpu.device),
                 "reserving shared memory", at);
    driver.check(driver.KernelGetFunction(&function, kernel_), "loading the kernel", at);
    driver.check(driver.OccupancyMaxActiveBlocksPerMultiprocessor(
                     &resident_, function, config_.threads, config_.shared_bytes),
                 "finding the occupancy", at);
    resident_ = std::max(resident_, 1) * gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  }

  void launch(void* stream, const Launch& launch) override {
    const Driver& driver = gpu_.driver;
    const ContextScope scope = gpu_.enter();
    PackedParameters parameters(config_, launch, [&](void* map, const TensorMapFields& fields) {
      driver.check(encode(static_cast<CUtensorMap*>(map), fields), "making a tensor map",
                   launch.at);
    });
    auto* const function = reinterpret_cast<CUfunction>(kernel_);
    auto* const on = static_cast<CUstream>(stream);
    const unsigned blocks = blocks_to_launch(config_.grid, launch, resident_),
                   threads = config_.threads, shared_bytes = config_.shared_bytes;
    if (!launch.may_start_early || !starts_early_)
      return driver.check(driver.LaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes,
                                              on, parameters.pointers(), nullptr),
                          "launching", launch.at);
    CUlaunchAttribute early = {};
    early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    early.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config = {blocks, 1, 1, threads, 1, 1, shared_bytes, on, &early, 1};
    driver.check(driver.LaunchKernelEx(&config, function, parameters.pointers(), nullptr),
                 "launching", launch.at);
  }

private:
  CUresult encode(CUtensorMap* map, const TensorMapFields& fields) const {
    static constexpr CUtensorMapSwizzle swizzles[] = {
        CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
        CU_TENSOR_MAP_SWIZZLE_128B};
    static constexpr cuuint32_t every_element[] = {1, 1, 1, 1, 1};
    return gpu_.driver.TensorMapEncodeTiled(
        map, fields.type, fields.rank, fields.base, fields.extents.data(),
        fields.byte_strides.data() + 1, fields.box.data(), every_element,
        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[log2_of(fields.swizzle / 16 | 1)],
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }

  const Gpu& gpu_;
  std::shared_ptr<Variant> variant_;
  const codegen::LaunchConfig& config_;
  CUkernel kernel_ = nullptr;
  int resident_ = 0;
  const bool starts_early_ = variant_->request().facts.is_dependent && allows_dependent_launch();
};

} // namespace

bool allows_dependent_launch() {
  return Driver::version() >= 12030 &&
         switch_in_environment("TILEJIT_DEPENDENT_LAUNCH").value_or(true);
}

std::unique_ptr<detail::Executable> load_kernel(const Gpu& gpu, std::shared_ptr<Variant> variant) {
  return std::make_unique<LoadedKernel>(gpu, std::move(variant));
}

} // namespace tilejit::runtime
