// The tensors that stand for a Call's temporaries during one launch.
#pragma once

#include "access.h"

#include <list>

namespace tilejit::runtime {

/// They lie side by side in one stretch of memory. Their handles are kept for later launches, since
/// a new Tensor would allocate its shape.
class Temporaries {
public:
  explicit Temporaries(const Call& call);
  Temporaries(const Temporaries&) = delete;
  Temporaries& operator=(const Temporaries&) = delete;
  ~Temporaries();

  size_t bytes() const { return bytes_; }
  void place(Device device, void* memory);
  /// Null if the call does not have it.
  const Tensor* find(const Temporary& temporary) const;

private:
  struct Slot {
    Tensor tensor;
    const Tensor* form = nullptr;
    size_t offset = 0;
  };
  struct Spares;
  void add(const Tensor& form, Location at);

  std::list<Slot> slots_;
  size_t bytes_ = 0;
};

} // namespace tilejit::runtime
