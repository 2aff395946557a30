#include "cpu/poisoned_memory.h"

#include "backend.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace tilejit::runtime {
namespace {

constexpr size_t pattern_bytes = 16 << 20;

/// A file in memory that is full of poison, or -1.
int pattern_file() {
  static const int file = [] {
    const std::vector<std::uint8_t> poison(pattern_bytes, detail::poison_byte);
    const int made = memfd_create("tilejit poison", MFD_CLOEXEC);
    return write(made, poison.data(), pattern_bytes) == pattern_bytes ? made : -1;
  }();
  return file;
}

/// Large tensors are often only samples for `compile`, so their pages cost nothing until written.
std::shared_ptr<void> mapped(size_t bytes) {
  constexpr int access = PROT_READ | PROT_WRITE;
  void* const start = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  std::shared_ptr<void> memory(start, [bytes](void* finished) { munmap(finished, bytes); });
  for (size_t offset = 0; offset < bytes; offset += pattern_bytes)
    if (mmap(static_cast<std::byte*>(start) + offset, std::min(pattern_bytes, bytes - offset),
             access, MAP_PRIVATE | MAP_FIXED, pattern_file(), 0) == MAP_FAILED)
      return nullptr;
  return memory;
}

} // namespace

std::shared_ptr<void> poisoned_memory(size_t bytes) {
  if (bytes > pattern_bytes && pattern_file() >= 0) return mapped(bytes);
  void* memory = nullptr;
  if (posix_memalign(&memory, 256, bytes) != 0) return nullptr;
  return {std::memset(memory, detail::poison_byte, bytes), std::free};
}

} // namespace tilejit::runtime
