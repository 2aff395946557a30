// What the Python package needs of the library besides its public headers. The two are always
// built together.
#pragma once

#include "tilejit/kernel.h"

#pragma GCC visibility push(default)
namespace tilejit::detail {

/// The kernels that this thread makes during `action`, and that outlive it. Their constructors'
/// errors are held back until it ends, since `action` may run static initialisers.
std::vector<Kernel> kernels_made_by(const std::function<void()>& action);

/// Folders whose lib/ is searched before the usual places.
void search_for_nvrtc_in(const std::vector<std::string>& roots);

DType dtype_named(const std::string& name);

} // namespace tilejit::detail
#pragma GCC visibility pop
