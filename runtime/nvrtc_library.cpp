#include "nvrtc_library.h"

#include "bindings.h"
#include "cuda/driver.h"
#include "environment.h"

#include <llvm/Support/Path.h>

#include <dlfcn.h>
#include <sys/stat.h>

namespace tilejit::runtime {
namespace {

constexpr std::pair<int, int> oldest = {12, 4};

std::pair<int, int> driver_version() {
  const int number = Driver::version();
  return {number / 1000, number % 1000 / 10};
}

/// A cubin runs on any driver of its major version, or of a later one. Below CUDA 12 the driver
/// is of no use anyway.
bool suits_driver(int major) {
  const int driver = driver_version().first;
  return driver < oldest.first || major <= driver;
}

std::string cure() {
  return fmt::format("Install one (./dev setup, or pip install {}), and set TILEJIT_NVRTC to the "
                     "path of its libnvrtc.so if that is not on the loader's path",
                     suits_driver(13) ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12");
}

std::vector<std::string>& first_roots() {
  static auto* const roots = new std::vector<std::string>;
  return *roots;
}

std::vector<std::string> candidates() {
  if (const std::string chosen = environment("TILEJIT_NVRTC"); !chosen.empty()) return {chosen};
  std::vector<std::string> paths;
  for (const int major : suits_driver(13) ? std::array{13, 12} : std::array{12, 13}) {
    const std::string name = fmt::format("libnvrtc.so.{}", major);
    for (const std::string& root : first_roots())
      paths.push_back(fmt::format("{}/lib/{}", root, name));
    paths.push_back(name);
    for (const std::string& root :
         {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string(TILEJIT_CUDA_ROOT),
          std::string(TILEJIT_NVRTC_12_ROOT), std::string("/usr/local/cuda"),
          fmt::format("/usr/local/cuda-{}", major)})
      for (const char* folder : {"lib64", "lib"})
        if (!root.empty()) paths.push_back(fmt::format("{}/{}/{}", root, folder, name));
  }
  return paths;
}

/// Fills in `nvrtc`, or says what is wrong with this library.
std::string adopt(void* library, Nvrtc& nvrtc) {
  void* const ask_version = dlsym(library, "nvrtcVersion");
  Dl_info found;
  if (!ask_version || !dladdr(ask_version, &found)) return "is not NVRTC";
  auto& [major, minor] = nvrtc.version;
  reinterpret_cast<decltype(nvrtcVersion)*>(ask_version)(&major, &minor);
  if (nvrtc.version < oldest) return fmt::format("is {}.{}, which is too old", major, minor);
#define TILEJIT_FIND(name)                                                                         \
  nvrtc.name = reinterpret_cast<decltype(nvrtc.name)>(dlsym(library, "nvrtc" #name));              \
  if (!nvrtc.name) return "has no nvrtc" #name;
  TILEJIT_NVRTC_FUNCTIONS(TILEJIT_FIND)
#undef TILEJIT_FIND

  nvrtc.path = found.dli_fname;
  struct stat file = {};
  stat(found.dli_fname, &file);
  nvrtc.build = fmt::format("{}.{} {} {}", major, minor, file.st_size, file.st_mtime);
  int count = 0;
  nvrtc.GetNumSupportedArchs(&count);
  nvrtc.archs.resize(count);
  nvrtc.GetSupportedArchs(nvrtc.archs.data());
  // NVRTC looks for its builtins only on the loader's path, unless they are loaded already.
  dlopen(fmt::format("{}/libnvrtc-builtins.so.{}.{}",
                     llvm::sys::path::parent_path(nvrtc.path).str(), major, minor)
             .c_str(),
         RTLD_NOW | RTLD_LOCAL);
  return "";
}

Nvrtc find_nvrtc() {
  const std::vector<std::string> paths = candidates();
  std::string trouble = "looked first for " + paths.front();
  for (const std::string& path : paths) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) continue;
    Nvrtc nvrtc;
    const std::string fault = adopt(library, nvrtc);
    if (fault.empty()) return nvrtc;
    trouble = fmt::format("{} {}", path, fault);
    dlclose(library);
  }
  fail({}, "NVRTC was not found in version 12.4 or later ({}). {}", trouble, cure());
}

} // namespace

const Nvrtc& Nvrtc::get() {
  static const Nvrtc* const instance = new Nvrtc(find_nvrtc());
  return *instance;
}

void Nvrtc::check_driver(bool is_ptx, Location at) const {
  const auto driver = driver_version();
  if (suits_driver(version.first) && (!is_ptx || version <= driver)) return;
  fail(at,
       "the driver is for CUDA {0}.{1}, and cannot load what NVRTC {2}.{3} ({4}) makes. Update "
       "the driver, or use an NVRTC up to {0}.{5}. {6}",
       driver.first, driver.second, version.first, version.second, path,
       is_ptx ? std::to_string(driver.second) : "x", cure());
}

} // namespace tilejit::runtime

void tilejit::detail::search_for_nvrtc_in(const std::vector<std::string>& roots) {
  runtime::first_roots() = roots;
}
