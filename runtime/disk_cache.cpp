// An entry is one file, named by its key:
//
//     tilejit-cache 1 <digest of the key and all after this line>
//     <cubin size> <ptx size>
//     <cubin><ptx><log>
#include "disk_cache.h"

#include "environment.h"
#include "files.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SHA256.h>

namespace tilejit::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* extension = ".tilejit";

std::string header(const std::string& key, StringRef body) {
  return "tilejit-cache 1 " + digest(key + body.str());
}

} // namespace

std::string digest(StringRef bytes) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bytes)), true);
}

DiskCache DiskCache::from_environment() {
  if (const std::string chosen = environment("TILEJIT_CACHE_DIR"); !chosen.empty())
    return DiskCache(chosen == "off" ? "" : chosen);
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty())
    return DiskCache(caches + "/tilejit");
  const std::string home = environment("HOME");
  return DiskCache(home.empty() ? "" : home + "/.cache/tilejit");
}

std::string DiskCache::path_of(const std::string& key) const {
  return folder_ + "/" + key + extension;
}

std::optional<Binary> DiskCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  // Read rather than mapped, since a file that shrinks under a mapping kills the process.
  const auto file = llvm::MemoryBuffer::getFile(path_of(key), false, false, /*IsVolatile=*/true);
  if (!file) return std::nullopt;
  auto [first_line, body] = (*file)->getBuffer().split('\n');
  size_t cubin = 0, ptx = 0;
  if (first_line != header(key, body) || body.consumeInteger(10, cubin) ||
      !body.consume_front(" ") || body.consumeInteger(10, ptx) || !body.consume_front("\n"))
    return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path_of(key), fs::file_time_type::clock::now(), ignored);
  return Binary{body.substr(0, cubin).str(), body.substr(cubin, ptx).str(),
                body.substr(cubin + ptx).str()};
}

void DiskCache::store(const std::string& key, const Binary& binary) const {
  if (folder_.empty()) return;
  const std::string body = fmt::format("{} {}\n{}{}{}", binary.cubin.size(), binary.ptx.size(),
                                       binary.cubin, binary.ptx, binary.log);
  replace_file(path_of(key), header(key, body) + '\n' + body);
  prune();
}

/// Drops the least recently used entries, and with them in time whatever killed writers left.
void DiskCache::prune() const {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const uint64_t bytes = entry->file_size(ignored);
    if (!ignored && entry->path().extension() == extension)
      entries.emplace_back(entry->last_write_time(ignored), bytes, entry->path());
  }
  llvm::sort(entries, std::greater<>());
  uint64_t total = 0;
  for (const auto& [used, bytes, path] : entries)
    if ((total += bytes) > max_bytes_) fs::remove(path, ignored);
}

} // namespace tilejit::runtime
