// Where a Call's temporaries lie in one block of memory. Those whose lives do not overlap share
// bytes.
#pragma once

#include "step.h"

#include <mutex>

namespace tilejit::runtime {

class Temporaries {
public:
  /// Beyond real memory.
  static constexpr std::uintptr_t nowhere = std::uintptr_t{1} << 62;

  explicit Temporaries(ArrayRef<const Step*> steps);

  struct Life {
    size_t first, last; ///< the steps that have it
    size_t bytes;
    bool starts_as_zeros;
    size_t offset = 0;
  };
  /// In the order of their first steps.
  ArrayRef<Life> lives() const { return lives_; }
  size_t bytes() const { return bytes_; }

  /// A tensor in `memory` for each argument that is a temporary, in order. The handles are kept
  /// for later launches, since a new Tensor would allocate its shape.
  class Placed {
  public:
    Placed(Temporaries& temporaries, Device device, void* memory);
    Placed(const Placed&) = delete;
    Placed& operator=(const Placed&) = delete;
    ~Placed();
    ArrayRef<Tensor> tensors() const { return tensors_; }

  private:
    Temporaries& temporaries_;
    std::vector<Tensor> tensors_;
  };

private:
  struct Use {
    const Tensor* view;
    size_t life, offset; ///< in its temporary
  };
  void assign_offsets(Location at);

  std::vector<Life> lives_;
  std::vector<Use> uses_;
  size_t bytes_ = 0;
  std::mutex mutex_;
  std::vector<std::vector<Tensor>> spares_;
};

} // namespace tilejit::runtime
