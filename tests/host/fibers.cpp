#include "host/fibers.h"

#include <sys/mman.h>

#include <numeric>

namespace simulated {
namespace {

constexpr size_t stack_bytes = 1 << 18;
constexpr int lanes_in_warp = 32;
Fibers* running = nullptr;

void* stack_for(size_t fiber) {
  static std::vector<void*> stacks;
  while (stacks.size() <= fiber)
    stacks.push_back(mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0));
  return stacks[fiber];
}

} // namespace

// swapcontext makes a system call each time, but it is the only switch that sanitizers can follow.
void Fibers::pass(Context& from, Context& to) {
#ifdef TILEJIT_SANITIZED
  swapcontext(&from.whole, &to.whole);
#else
  from.can_jump = true;
  if (_setjmp(from.jump)) return;
  if (to.can_jump) _longjmp(to.jump, 1);
  setcontext(&to.whole);
#endif
}

void Fibers::enter() {
  Fiber& fiber = running->fibers_[running->current_];
  // AddressSanitizer wipes its record of this much stack on every switch; once is enough.
  fiber.context.whole.uc_stack.ss_size = 0;
  (*running->body_)();
  fiber.is_done = true;
  pass(fiber.context, running->scheduler_);
}

void Fibers::run(int count, Order order, const std::function<void()>& body) {
  running = this;
  body_ = &body;
  fibers_.assign(count, {});
  for (int i = 0; i < count; ++i) {
    ucontext_t& context = fibers_[i].context.whole;
    getcontext(&context);
    context.uc_stack = {stack_for(i), 0, stack_bytes};
    makecontext(&context, enter, 0);
  }

  std::vector<int> warps(count / lanes_in_warp), lanes(lanes_in_warp);
  for (bool progressed = true; std::exchange(progressed, false);) {
    const auto arrange = [&](std::vector<int>& items, int first) {
      std::iota(items.begin(), items.end(), first);
      if (order == Order::descending) std::reverse(items.begin(), items.end());
      if (order == Order::shuffled) std::shuffle(items.begin(), items.end(), random_);
    };
    arrange(warps, 0);
    for (const int warp : warps) {
      arrange(lanes, warp * lanes_in_warp);
      while (run_warp(lanes)) progressed = true;
    }
  }
  if (!llvm::all_of(fibers_, [](const Fiber& fiber) { return fiber.is_done; }))
    tilejit::fail({}, "deadlock{}", waiters());
}

std::string Fibers::waiters() const {
  const auto state = [&](size_t i) {
    return i == fibers_.size() || fibers_[i].is_done
               ? ""
               : fmt::format(fmt::runtime(fibers_[i].what), fibers_[i].number);
  };
  std::string text;
  for (size_t first = 0, i = 1; i <= fibers_.size(); ++i) {
    if (state(i) == state(first)) continue;
    if (!fibers_[first].is_done)
      text += fmt::format("; threads {} to {} wait for {}", first, i - 1, state(first));
    first = i;
  }
  return text;
}

bool Fibers::run_warp(tilejit::ArrayRef<int> lanes) {
  bool progressed = false;
  for (const int lane : lanes) {
    Fiber& fiber = fibers_[current_ = lane];
    if (fiber.is_done || (fiber.ready && !fiber.ready())) continue;
    progressed = true;
    pass(scheduler_, fiber.context);
    if (!failure_.empty()) tilejit::fail({}, "{}", failure_);
  }
  return progressed;
}

void Fibers::wait_until(tilejit::function_ref<bool()> ready, const char* what, unsigned number) {
  if (ready()) return;
  Fiber& fiber = fibers_[current_];
  fiber.ready = ready;
  fiber.what = what;
  fiber.number = number;
  pass(fiber.context, scheduler_);
  fiber.ready = {};
}

void Fibers::stop(std::string reason) {
  failure_ = std::move(reason);
  pass(fibers_[current_].context, scheduler_);
  std::abort();
}

} // namespace simulated
