// From CUDA C++ to machine code, through the caches in memory and on disk.
#pragma once

#include "support.h"

namespace tilejit::runtime {

struct Binary {
  std::string cubin; ///< empty for a virtual target, which the driver assembles
  std::string ptx;
  std::string log;
};

struct CompileOptions {
  std::string arch;
  bool line_info;
  bool is_cut; ///< whether the kernel is many functions
};

/// The result lives until the process ends. A target that NVRTC lacks gives PTX only.
const Binary& compile_cuda(const std::string& source, const CompileOptions& wanted, Location at);

} // namespace tilejit::runtime
