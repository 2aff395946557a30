// Compiled kernels, kept between runs. The cache is only ever a shortcut: whatever goes wrong with
// it counts as a miss.
#pragma once

#include "compiler.h"

namespace tilejit::runtime {

/// SHA-256, in hexadecimal.
std::string digest(StringRef bytes);

class DiskCache {
public:
  /// An empty `folder` turns the cache off.
  explicit DiskCache(std::string folder, uint64_t max_bytes = uint64_t{256} << 20)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}
  static DiskCache from_environment();

  std::optional<Binary> find(const std::string& key) const;
  void store(const std::string& key, const Binary& binary) const;

private:
  std::string path_of(const std::string& key) const;
  void prune() const;

  std::string folder_;
  uint64_t max_bytes_;
};

} // namespace tilejit::runtime
