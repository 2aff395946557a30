#include "compiler.h"

#include "disk_cache.h"
#include "environment.h"

#include <fmt/ranges.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Path.h>

#include <dlfcn.h>
#include <nvrtc.h>

#include <mutex>

namespace tilejit::runtime {
namespace {

void* open_library() {
  std::vector<std::string> candidates;
  if (const std::string chosen = environment("TILEJIT_NVRTC"); !chosen.empty()) {
    candidates = {chosen};
  } else {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      candidates.emplace_back(name);
      for (const std::string& root : {environment("CUDA_HOME"), std::string(TILEJIT_CUDA_ROOT),
                                      std::string("/usr/local/cuda")})
        for (const char* folder : {"lib64", "lib"})
          if (!root.empty()) candidates.push_back(fmt::format("{}/{}/{}", root, folder, name));
    }
  }
  for (const std::string& candidate : candidates)
    if (void* library = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  fail({},
       "NVRTC was not found ({}). Install the CUDA toolkit or the nvidia-cuda-nvrtc package, and "
       "set "
       "TILEJIT_NVRTC to the path of libnvrtc.so if it is not on the loader's path",
       candidates.front());
}

class Nvrtc {
  void* library_ = open_library();
  template <class Function> Function* find(const char* name) const {
    void* symbol = dlsym(library_, name);
    if (!symbol) fail({}, "the NVRTC library has no {}; tilejit needs NVRTC 12.4 or later", name);
    return reinterpret_cast<Function*>(symbol);
  }

public:
#define NVRTC_FUNCTION(name)                                                                       \
  decltype(nvrtc##name)* const name = find<decltype(nvrtc##name)>("nvrtc" #name)
  NVRTC_FUNCTION(Version);
  NVRTC_FUNCTION(GetNumSupportedArchs);
  NVRTC_FUNCTION(GetSupportedArchs);
  NVRTC_FUNCTION(CreateProgram);
  NVRTC_FUNCTION(DestroyProgram);
  NVRTC_FUNCTION(CompileProgram);
  NVRTC_FUNCTION(GetProgramLogSize);
  NVRTC_FUNCTION(GetProgramLog);
  NVRTC_FUNCTION(GetPTXSize);
  NVRTC_FUNCTION(GetPTX);
  NVRTC_FUNCTION(GetCUBINSize);
  NVRTC_FUNCTION(GetCUBIN);

  std::pair<int, int> version;
  std::vector<int> archs;

  static const Nvrtc& get() {
    static const Nvrtc* const instance = new Nvrtc;
    return *instance;
  }

private:
  Nvrtc() {
    Version(&version.first, &version.second);
    if (version < std::pair(12, 4))
      fail({}, "NVRTC {}.{} is too old; tilejit needs 12.4 or later", version.first,
           version.second);
    int count = 0;
    GetNumSupportedArchs(&count);
    archs.resize(count);
    GetSupportedArchs(archs.data());
    // NVRTC looks for its builtins only on the loader's path, unless they are loaded already.
    Dl_info info;
    if (dladdr(reinterpret_cast<void*>(Version), &info))
      dlopen(fmt::format("{}/libnvrtc-builtins.so.{}.{}",
                         llvm::sys::path::parent_path(info.dli_fname).str(), version.first,
                         version.second)
                 .c_str(),
             RTLD_NOW | RTLD_LOCAL);
  }
};

std::vector<std::string> options_for(const Nvrtc& nvrtc, const CompileOptions& wanted,
                                     Location at) {
  const std::string& arch = wanted.arch;
  int sm = 0;
  StringRef(arch).drop_front(3).consumeInteger(10, sm);
  const bool is_newer = sm > nvrtc.archs.back();
  if (!is_newer && !llvm::is_contained(nvrtc.archs, sm))
    fail(at, "NVRTC {}.{} does not know {}; it has sm_{}", nvrtc.version.first,
         nvrtc.version.second, arch, fmt::join(nvrtc.archs, ", sm_"));
  // Without contraction, a * b + c gives the same bits here as on the interpreter.
  std::vector<std::string> options = {is_newer ? fmt::format("-arch=compute_{}", nvrtc.archs.back())
                                               : "-arch=" + arch,
                                      "-std=c++20",
                                      "--fmad=false",
                                      "--minimal",
                                      "-w",
                                      "--ptxas-options=-v",
                                      "--modify-stack-limit=false"};
  if (nvrtc.version >= std::pair(12, 9)) options.emplace_back("--no-cache");
  // Has the assembler take one function at a time. It is not documented, and so may not last; the
  // documented --Ofast-compile does so too, but miscompiles chained wgmmas in 13.0.
  if (wanted.is_cut && nvrtc.version.first <= 13)
    options.emplace_back("--ptxas-options=--cloning=no");
  if (wanted.line_info) options.emplace_back("-lineinfo");
  return options;
}

Binary run(const Nvrtc& nvrtc, const std::string& source, ArrayRef<std::string> options,
           Location at) {
  nvrtcProgram program = nullptr;
  if (nvrtc.CreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) !=
      NVRTC_SUCCESS)
    fail(at, "NVRTC ran out of memory");
  const auto destroy = llvm::make_scope_exit([&] { nvrtc.DestroyProgram(&program); });
  SmallVector<const char*> pointers;
  for (const std::string& option : options) pointers.push_back(option.c_str());
  const nvrtcResult status = nvrtc.CompileProgram(program, count_of(pointers), pointers.data());

  const auto output = [&](auto get_size, auto get) {
    size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    if (size) get(program, bytes.data());
    return bytes;
  };
  const auto text = [&](auto get_size, auto get) {
    return StringRef(output(get_size, get)).rtrim('\0').str();
  };
  const std::string log = text(nvrtc.GetProgramLogSize, nvrtc.GetProgramLog);
  if (status != NVRTC_SUCCESS)
    fail(at, "NVRTC could not compile this kernel; TILEJIT_DUMP=cuda shows the text:\n{}", log);
  return {output(nvrtc.GetCUBINSize, nvrtc.GetCUBIN), text(nvrtc.GetPTXSize, nvrtc.GetPTX), log};
}

} // namespace

const Binary& compile_cuda(const std::string& source, const CompileOptions& wanted, Location at) {
  struct Entry {
    std::mutex mutex;
    std::optional<Binary> binary;
  };
  static std::mutex mutex;
  static auto* const entries = new llvm::StringMap<Entry>;

  const Nvrtc& nvrtc = Nvrtc::get();
  const std::vector<std::string> options = options_for(nvrtc, wanted, at);
  const std::string key =
      digest(fmt::format("nvrtc {}.{} {}\n{}", nvrtc.version.first, nvrtc.version.second,
                         fmt::join(options, " "), source));
  std::unique_lock lock(mutex);
  Entry& entry = (*entries)[key];
  lock.unlock();

  const std::lock_guard one_compile_a_key(entry.mutex);
  if (entry.binary) return *entry.binary;
  const DiskCache cache = DiskCache::from_environment();
  entry.binary = cache.find(key);
  if (!entry.binary) cache.store(key, entry.binary.emplace(run(nvrtc, source, options, at)));
  return *entry.binary;
}

} // namespace tilejit::runtime
