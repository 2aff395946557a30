// Which NVRTC a process takes, among stand-ins whose PTX says what they are.
#include "support/driver.h"
#include "support/testing.h"

#include <unistd.h>

#include <filesystem>

namespace {

using namespace test;

constexpr const char* stand_in = R"(
#include <string.h>
static char ptx[256];
static int has_cubin;
int nvrtcVersion(int* major, int* minor) { *major = MAJOR; *minor = MINOR; return 0; }
int nvrtcGetNumSupportedArchs(int* count) { *count = 3; return 0; }
int nvrtcGetSupportedArchs(int* archs) { archs[0] = 80; archs[1] = 90; archs[2] = 120; return 0; }
int nvrtcCreateProgram() { return 0; }
int nvrtcDestroyProgram() { return 0; }
int nvrtcCompileProgram(void* program, int count, const char** options) {
  strcat(strcpy(ptx, "// by " NAME " "), options[0]);
  has_cubin = !strstr(options[0], "compute");
  return 0;
}
int nvrtcGetProgramLogSize(void* program, size_t* size) { *size = 0; return 0; }
int nvrtcGetProgramLog() { return 0; }
int nvrtcGetPTXSize(void* program, size_t* size) { *size = strlen(ptx) + 1; return 0; }
int nvrtcGetPTX(void* program, char* to) { strcpy(to, ptx); return 0; }
int nvrtcGetCUBINSize(void* program, size_t* size) { *size = has_cubin ? 4 : 0; return 0; }
int nvrtcGetCUBIN(void* program, char* to) { memcpy(to, "\177ELF", 4); return 0; }
)";

/// Makes `root`/lib/libnvrtc.so.MAJOR, and returns its path.
std::string install(const std::string& root, int major, int minor, int patch = 0) {
  std::filesystem::create_directories(root + "/lib");
  write_file(root + "/nvrtc.c", stand_in);
  std::string library = fmt::format("{}/lib/libnvrtc.so.{}", root, major);
  const Outcome built =
      run_shell(fmt::format("{0} -x c -shared -fPIC -DMAJOR={1} -DMINOR={2} "
                            "'-DNAME=\"{1}.{2}.{3}\"' '{4}/nvrtc.c' -o '{5}'",
                            TILEJIT_HOST_COMPILER, major, minor, patch, root, library));
  REQUIRE_MESSAGE(built.status == 0, built.errors);
  std::filesystem::last_write_time(library,
                                   std::filesystem::file_time_type(std::chrono::hours(-patch)));
  return library;
}

TEST_CASE("child: a launch" * doctest::skip()) {
  const tj::Kernel kernel("nothing", [] {});
  const char* arch = std::getenv("ARCH");
  const tj::CompiledKernel built = kernel.compile(arch ? arch : device().arch());
  fmt::print("{}\n{}", built.ptx(), built.report().text());
  kernel.launch(stream(), {1});
  fmt::print("launched\n");
}

std::string launch_with(const std::string& variables) {
  return run_shell(
             fmt::format("{} /proc/{}/exe --device=gpu --no-skip '--test-case=child: a launch'",
                         variables, getpid()))
      .output;
}

TEST_CASE("NVRTC is the first that suits the driver, and is not too old") {
  const TemporaryFolder folder;
  const ScopedVariable cache("TILEJIT_CACHE_DIR", folder / "cache"), none("TILEJIT_NVRTC", "");
  const std::string too_new = install(folder / "path", 13, 0),
                    too_old = install(folder / "path", 12, 2),
                    right = install(folder / "home", 12, 6, 20);
  const std::string all = fmt::format("LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH CUDA_HOME={} ",
                                      folder / "path/lib", folder / "home");
  CHECK_CONTAINS(launch_with(all), "by 13.0.0 -arch=sm_90a");
  for (const char* part : {"by 12.6.20", "launched"})
    CHECK_CONTAINS(launch_with(all + "MOCK_CUDA=12.4"), part);
  for (const char* part : {"by 13.0.0", "the driver is for CUDA 12.4", "nvidia-cuda-nvrtc-cu12"})
    CHECK_CONTAINS(launch_with("MOCK_CUDA=12.4 TILEJIT_NVRTC=" + too_new), part);
  CHECK_CONTAINS(launch_with("TILEJIT_NVRTC=" + too_old), "is 12.2, which is too old");

  // A new patch level does not get the old one's cubins.
  install(folder / "home", 12, 6, 85);
  CHECK_CONTAINS(launch_with(all + "MOCK_CUDA=12.4"), "by 12.6.85");

  // A GPU that NVRTC skips gets PTX, and so does one that nothing knows, if it is in the machine.
  CHECK_CONTAINS(launch_with(all + "ARCH=sm_110"), "-arch=compute_90");
  for (const char* part :
       {"-arch=compute_120", "registers and local memory are unknown", "launched"})
    CHECK_CONTAINS(launch_with(all + "MOCK_CUDA=future"), part);
  CHECK_CONTAINS(launch_with(all + "ARCH=sm_999"), "sm_999 is no GPU");
}

} // namespace
