// What the compiler decided, and why, in the words of the report.
#pragma once

#include "support.h"

#include <set>

namespace tilejit::codegen {

struct Remarks {
  template <class... Args> void add(fmt::format_string<Args...> format, Args&&... args) {
    std::string line = fmt::format(format, std::forward<Args>(args)...);
    // The copies of an op that unrolling makes have the same story.
    if (seen_.insert(line).second) lines.push_back(std::move(line));
  }

  std::vector<std::string> lines;

private:
  std::set<std::string> seen_;
};

} // namespace tilejit::codegen
