// Host memory in which a read of what nothing wrote shows.
#pragma once

#include <memory>

namespace tilejit::runtime {

/// Aligned as a GPU's allocations are, so that launches find the same facts. Null if there is none.
std::shared_ptr<void> poisoned_memory(size_t bytes);

} // namespace tilejit::runtime
