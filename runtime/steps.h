// Going through the kernels of a Call, for tests.
#pragma once

#include "chain.h"

namespace tilejit {
namespace detail {
using runtime::Step;
}

namespace runtime {

template <class Visit> void inspect_steps(const Call& call, Device device, Visit visit) {
  for (const Step& step : detail::Access::chain(call)->placed_steps(device))
    visit(step, step.list());
}

} // namespace runtime
} // namespace tilejit
