// Writing a file so that readers, and a crash, see the old text or the new and nothing between.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <filesystem>

namespace tilejit::runtime {

/// Absolute, with links followed as far as they exist.
std::filesystem::path resolved(const std::string& path);

/// Makes the folders on the way, and keeps the permissions of a file that is there. The text goes
/// first to a neighbour with the same extension, which a killed writer leaves behind.
std::error_code replace_file(const std::string& path, llvm::StringRef text);

} // namespace tilejit::runtime
