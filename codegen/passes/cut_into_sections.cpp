#include "passes/passes.h"
#include "schedule/code_size.h"

namespace tilejit::codegen {

void cut_into_sections(Function& function, Remarks& remarks) {
  const DenseMap<Op*, int> sections = choose_sections(function);
  for (const auto& [first, ops] : sections) first->annotations.set(Section{ops});
  remarks.add("cut into {} functions, to compile in time", sections.size());
}

} // namespace tilejit::codegen
