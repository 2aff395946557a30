// Finds two blocks that touch one element, at least one of them writing, with nothing to order
// them.
#pragma once

#include "ir/memory_op.h"

#include <unordered_map>

namespace tilejit::runtime {

/// Blocks run one after another. An earlier block's access is taken as ordered if that block went
/// on to a releasing atomic and this block has made an acquiring one.
class RaceDetector {
public:
  void start_block(const std::array<int64_t, 3>& id);
  /// Call before the elements of an atomic are touched.
  void note_atomic(const ir::Atomic& atomic);
  void touch(const void* element, const ir::Op& op);

private:
  struct Touch {
    const ir::Op* op = nullptr;
    size_t block = 0;
    int releases = 0; ///< that its block had made by then
  };
  struct BlockState {
    std::array<int64_t, 3> id;
    int releases = 0;
    bool has_acquired = false;
  };

  std::vector<BlockState> blocks_;
  /// For each element, the first load, store and atomic that are not known to be ordered.
  /// Not a DenseMap, whose hash sends neighbouring addresses to one bucket.
  std::unordered_map<const void*, std::array<Touch, 3>> touches_;
};

} // namespace tilejit::runtime
