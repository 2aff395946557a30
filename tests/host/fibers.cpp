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

void Fibers::enter() {
  // AddressSanitizer wipes its record of this much stack on every switch; once is enough.
  running->fibers_[running->current_].context.uc_stack.ss_size = 0;
  (*running->body_)();
  running->fibers_[running->current_].is_done = true;
}

void Fibers::run(int count, Order order, const std::function<void()>& body) {
  running = this;
  body_ = &body;
  fibers_.assign(count, {});
  for (int i = 0; i < count; ++i) {
    ucontext_t& context = fibers_[i].context;
    getcontext(&context);
    context.uc_stack = {stack_for(i), 0, stack_bytes};
    context.uc_link = &scheduler_;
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
    tilejit::fail({}, "deadlock: every thread that is left is waiting");
}

bool Fibers::run_warp(tilejit::ArrayRef<int> lanes) {
  bool progressed = false;
  for (const int lane : lanes) {
    Fiber& fiber = fibers_[current_ = lane];
    if (fiber.is_done || (fiber.ready && !fiber.ready())) continue;
    progressed = true;
    swapcontext(&scheduler_, &fiber.context);
    if (!failure_.empty()) tilejit::fail({}, "{}", failure_);
  }
  return progressed;
}

void Fibers::wait_until(tilejit::function_ref<bool()> ready) {
  if (ready()) return;
  Fiber& fiber = fibers_[current_];
  fiber.ready = ready;
  swapcontext(&fiber.context, &scheduler_);
  fiber.ready = {};
}

void Fibers::stop(std::string reason) {
  failure_ = std::move(reason);
  setcontext(&scheduler_);
  std::abort();
}

} // namespace simulated
