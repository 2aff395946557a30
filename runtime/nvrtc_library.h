// NVRTC, opened at run time: the first of those installed that suits tilejit and the driver.
#pragma once

#include "support.h"

#include <nvrtc.h>

namespace tilejit::runtime {

// clang-format off
#define TILEJIT_NVRTC_FUNCTIONS(X) \
  X(GetNumSupportedArchs) X(GetSupportedArchs) X(CreateProgram) X(DestroyProgram) \
  X(CompileProgram) X(GetProgramLogSize) X(GetProgramLog) X(GetPTXSize) X(GetPTX) \
  X(GetCUBINSize) X(GetCUBIN)
// clang-format on

struct Nvrtc {
  /// Throws if there is none. One that is too new for the driver is taken if there is no other,
  /// since it still serves reports and exports.
  static const Nvrtc& get();
  /// Throws unless the driver can load this NVRTC's cubins, or its PTX.
  void check_driver(bool is_ptx, Location at) const;

  std::string path;
  std::pair<int, int> version;
  /// Tells patch levels apart, which NVRTC's own version does not.
  std::string build;
  std::vector<int> archs; ///< ascending

// NOLINTNEXTLINE(bugprone-macro-parentheses): it names a member
#define TILEJIT_MEMBER(name) std::add_pointer_t<decltype(nvrtc##name)> name = nullptr;
  TILEJIT_NVRTC_FUNCTIONS(TILEJIT_MEMBER)
#undef TILEJIT_MEMBER
};

} // namespace tilejit::runtime
