#pragma once

#include "support.h"

#include <atomic>
#include <thread>

namespace tilejit::runtime {

/// Calls `work` with each number below `count`, on every core. Rethrows the first one's exception.
inline void in_parallel(size_t count, function_ref<void(size_t)> work) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(
      std::min<size_t>(std::max(std::thread::hardware_concurrency(), 1U), count));
  for (std::jthread& thread : threads)
    thread = std::jthread([&] {
      for (size_t i = next++; i < count; i = next++) try {
          work(i);
        } catch (...) {
          failures[i] = std::current_exception();
        }
    });
  for (std::jthread& thread : threads) thread.join();
  for (const std::exception_ptr& failure : failures)
    if (failure) std::rethrow_exception(failure);
}

} // namespace tilejit::runtime
