// GPU threads as fibers. One runs until it has to wait, so the order in which they are picked
// decides how far warps drift apart.
#pragma once

#include "support.h"

#include <ucontext.h>

#include <csetjmp>
#include <functional>
#include <random>

namespace simulated {

enum class Order { ascending, descending, shuffled };

class Fibers {
public:
  /// Runs `body` on `count` fibers. Throws what `stop` was given, or that they are deadlocked.
  void run(int count, Order order, const std::function<void()>& body);

  int current() const { return current_; }
  /// A deadlock names `what` each fiber waits for, with `number` in place of its braces.
  void wait_until(tilejit::function_ref<bool()> ready, const char* what, unsigned number = 0);
  [[noreturn]] void stop(std::string reason);

private:
  struct Context {
    ucontext_t whole;
    std::jmp_buf jump;
    bool can_jump = false;
  };
  struct Fiber {
    Context context;
    tilejit::function_ref<bool()> ready;
    const char* what = "";
    unsigned number = 0;
    bool is_done = false;
  };

  static void pass(Context& from, Context& to);
  static void enter();
  std::string waiters() const;
  bool run_warp(tilejit::ArrayRef<int> lanes);

  std::vector<Fiber> fibers_;
  Context scheduler_ = {};
  const std::function<void()>* body_ = nullptr;
  int current_ = 0;
  std::string failure_;
  std::mt19937 random_;
};

} // namespace simulated
