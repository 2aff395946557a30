// What the library's choice of tiles needs to know of a device.
#pragma once

#include "tilejit/device.h"

namespace tilejit::kernels {

struct Chip {
  int sms;
  int shared_bytes; ///< for one block
  bool has_wgmma;

  /// The interpreter stands for the GPU that its dumps are for.
  static const Chip& of(Device device);
};

} // namespace tilejit::kernels
