#include "chip.h"

#include <map>
#include <mutex>

namespace tilejit::kernels {

const Chip& Chip::of(Device device) {
  static std::mutex mutex;
  static std::map<std::string, Chip> known;
  const std::string arch = device.arch();
  const std::lock_guard lock(mutex);
  const int shared_kib = arch == "sm_90a" ? 227 : arch == "sm_75" ? 64 : 99;
  const auto [entry, added] =
      known.try_emplace(device.name() + arch, Chip{132, shared_kib * 1024, arch == "sm_90a"});
  if (added)
    for (const auto& [name, value] : device.attributes()) {
      if (name == "MultiprocessorCount") entry->second.sms = value;
      if (name == "MaxSharedMemoryPerBlockOptin") entry->second.shared_bytes = value;
    }
  return entry->second;
}

} // namespace tilejit::kernels
