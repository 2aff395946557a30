#include "compiler.h"

#include "disk_cache.h"
#include "nvrtc_library.h"

#include <fmt/ranges.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <mutex>

namespace tilejit::runtime {
namespace {

/// A GPU that NVRTC lacks gets the PTX of the newest one before it, for the driver to assemble.
std::string arch_for(const Nvrtc& nvrtc, const std::string& arch, Location at) {
  int sm = 0;
  StringRef(arch).drop_front(3).consumeInteger(10, sm);
  const auto after = llvm::upper_bound(nvrtc.archs, sm);
  if (after == nvrtc.archs.begin())
    fail(at, "NVRTC {}.{} does not know {}; it has sm_{}", nvrtc.version.first,
         nvrtc.version.second, arch, fmt::join(nvrtc.archs, ", sm_"));
  return after[-1] == sm ? arch : fmt::format("compute_{}", after[-1]);
}

/// Without the comments that name the user's lines, so that an edit above a kernel keeps its key.
std::string without_locations(StringRef source) {
  std::string kept;
  for (const StringRef line : llvm::split(source, '\n'))
    if (!line.ltrim().consume_front("// ") || !line.rtrim("0123456789").consume_back(":"))
      kept.append(line.data(), line.size()) += '\n';
  return kept;
}

std::vector<std::string> options_for(const Nvrtc& nvrtc, const CompileOptions& wanted,
                                     Location at) {
  // Without contraction, a * b + c gives the same bits here as on the interpreter.
  std::vector<std::string> options = {"-arch=" + arch_for(nvrtc, wanted.arch, at),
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

/// Whether a register is named only as an address, and so has no value.
bool has_undefined_address(StringRef ptx) {
  DenseMap<StringRef, bool> is_named_elsewhere;
  for (size_t at = ptx.find("%rd"); at != StringRef::npos; at = ptx.find("%rd", at + 1))
    is_named_elsewhere[ptx.drop_front(at + 3).take_while(llvm::isDigit)] |= ptx[at - 1] != '[';
  return llvm::is_contained(llvm::make_second_range(is_named_elsewhere), false);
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
  const std::string ptx = text(nvrtc.GetPTXSize, nvrtc.GetPTX);
  if (has_undefined_address(ptx))
    fail(at,
         "NVRTC {}.{} has lost an address in this kernel; another tile or `warps` may avoid its "
         "fault",
         nvrtc.version.first, nvrtc.version.second);
  return {output(nvrtc.GetCUBINSize, nvrtc.GetCUBIN), ptx, log};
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
      digest(fmt::format("nvrtc {} {}\n{}", nvrtc.build, fmt::join(options, " "),
                         wanted.line_info ? source : without_locations(source)));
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
