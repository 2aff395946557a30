// From a traced kernel to CUDA C++.
#pragma once

#include "common.h"
#include "launch_config.h"
#include "request.h"

namespace tilejit::codegen {

struct Lowered {
  std::unique_ptr<Function> function;
  std::vector<std::string> remarks;
  std::string cuda;
  std::string symbol;
  LaunchConfig config;
  bool is_cut = false; ///< into several functions
  std::string arch;    ///< to assemble for
};

class FlatGrid;
class Tiler;
/// What chooses the `tiling` of each launch. Null if the source's tile always stays.
std::unique_ptr<Tiler> tiler_for(const Function& with_facts, const Request& request);

/// Null unless a product's blocks work out their coordinates, so that `Tiling::unflattens` may be
/// set.
std::unique_ptr<FlatGrid> flat_grid_of(const Function& with_facts, const Request& request);

/// `on_pass` is told each pass's name and the IR after it.
Lowered lower(const Function& with_facts, const Request& request,
              function_ref<void(StringRef, const std::string&)> on_pass = {});

} // namespace tilejit::codegen
