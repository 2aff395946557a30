#include "files.h"

#include <fmt/format.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/raw_ostream.h>

#include <random>

namespace tilejit::runtime {

std::filesystem::path resolved(const std::string& path) {
  std::error_code error;
  const std::filesystem::path found =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return error ? std::filesystem::path(path) : found;
}

std::error_code replace_file(const std::string& path, llvm::StringRef text) {
  namespace fs = std::filesystem;
  const fs::path target = resolved(path);
  std::random_device random;
  const fs::path draft = target.parent_path() / fmt::format("draft-{:08x}{:08x}{}", random(),
                                                            random(), target.extension().string());
  std::error_code error, ignored;
  const fs::file_status old = fs::status(target, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old))
    return std::make_error_code(std::errc::file_exists);
  fs::create_directories(target.parent_path(), error);
  if (error) return error;
  llvm::raw_fd_ostream file(draft.string(), error, llvm::sys::fs::CD_CreateNew);
  if (error) return error;
  file << text;
  file.close();
  error = file.error();
  file.clear_error();
  if (fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
  if (!error) fs::rename(draft, target, error);
  if (error) fs::remove(draft, ignored);
  return error;
}

} // namespace tilejit::runtime
