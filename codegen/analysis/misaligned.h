// Operands of products whose rows are not aligned, as those of a 4097 x 4097 matrix. Neither TMA
// nor cp.async can fetch them well, so one that many blocks read is worth an aligned copy.
#pragma once

#include "analysis/free_axes.h"

namespace tilejit::codegen {

struct MisalignedOperand {
  int argument;
  int vector_bytes; ///< the most that its alignment allows
  int64_t elements; ///< in a tile
  int moves_along;  ///< a mask of the grid's axes, and the loop's, along which it is another tile
};

/// Those that the main loop loads, and for which the kernel could not tell a copy from the tensor.
SmallVector<MisalignedOperand, 2> misaligned_operands(const Function& function, const Facts& facts,
                                                      const FreeAxes& free, const Uses& uses);

} // namespace tilejit::codegen
