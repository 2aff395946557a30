#include "kernel_state.h"

#include "cuda/cuda_backend.h"
#include "dumps.h"
#include "environment.h"
#include "notice.h"
#include "nvrtc_library.h"

namespace tilejit {
namespace {

std::atomic<bool> launches_may_compile = true;

/// A GPU that is newer than the table is real if it is in this machine, or if NVRTC knows it.
codegen::Target real_target(const std::string& arch, int max_sm, Location at) {
  codegen::Target target = codegen::Target::named(arch, max_sm, at);
  if (!target.is_listed && !runtime::has_gpu(arch) &&
      !llvm::is_contained(runtime::Nvrtc::get().archs, target.capability))
    fail(at,
         "{} is no GPU that tilejit or NVRTC knows, or that this machine has; name one such as "
         "sm_80 or sm_90a",
         arch);
  return target;
}

} // namespace

void set_compile_on_launch(bool allowed) { launches_may_compile = allowed; }

namespace detail {

void KernelState::check_may_compile(const runtime::Launch& launch, bool is_launching) const {
  if (is_launching && !launches_may_compile)
    fail(launch.at,
         "this launch of {} needs a new variant, which set_compile_on_launch forbids; give "
         "precompile a call with such arguments and such a grid",
         in_quotes(name));
}

runtime::Plan KernelState::plan_for(Device device, const runtime::Launch& launch,
                                    bool is_launching) {
  const codegen::Facts facts = runtime::find_facts(launch, options, device);
  if (llvm::is_contained(launch.grid, 0)) return {};
  Backend& backend = Access::backend(device);
  Entry* entry = latest_.load(std::memory_order_acquire);
  if (!entry || !entry->serves(backend, facts)) {
    entry = &find_or_add(backend, facts);
    latest_.store(entry, std::memory_order_release);
  }
  if (!entry->is_traced.load(std::memory_order_acquire)) {
    // A failure leaves the entry to be tried again.
    const std::lock_guard lock(entry->tracing);
    if (!entry->is_traced) {
      check_may_compile(launch, is_launching);
      count_constants(facts);
      entry->planner = specialize(backend.arch(), backend.sms(), facts, launch.at);
      entry->is_traced = true;
    }
  }
  entry->planner->written().check(launch);
  return entry->planner->plan_for(launch);
}

void KernelState::prepare(Device device, runtime::Runnable& kernel, const runtime::Launch& launch,
                          bool is_launching) {
  if (kernel.is_ready.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(kernel.preparing);
  if (kernel.is_ready) return;
  check_may_compile(launch, is_launching);
  dump(*kernel.variant, launch);
  kernel.executable = Access::backend(device).prepare(kernel.variant);
  kernel.is_ready = true;
}

runtime::Plan KernelState::prepare(Device device, const runtime::Launch& launch,
                                   bool is_launching) {
  runtime::Plan plan = plan_for(device, launch, is_launching);
  if (plan.preamble) return plan;
  for (runtime::Runnable* kernel : plan.kernels) prepare(device, *kernel, launch, is_launching);
  return plan;
}

void KernelState::count_constants(const codegen::Facts& facts) {
  constexpr size_t too_many = 24; // more than there are sizes of tile
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < count_of(facts.arguments); ++i) {
    if (facts.arguments[i].kind != Parameter::Kind::constant) continue;
    std::set<uint64_t>& values = constants_[i];
    values.insert(facts.arguments[i].bits);
    if (values.size() >= too_many)
      notice(at, Notice::variants,
             "kernel {} is compiled anew for each value of argument {}, which has had {}; declare "
             "that parameter as a tj::Scalar, whose value arrives with each launch",
             in_quotes(name), i, values.size());
  }
}

std::unique_ptr<runtime::Planner> KernelState::specialize(const std::string& arch, int sms,
                                                          const codegen::Facts& facts,
                                                          Location called_at) {
  codegen::Request request{real_target(arch, options.max_sm, called_at), options, facts, {}, scan};
  if (sms) request.target.sms = sms;
  if (const int other =
          options.as_sm || !sms ? options.as_sm : runtime::as_sm_in_environment(called_at))
    request.target = request.target.standing_in_for(other, options.max_sm, called_at);
  request.options.regroup &= runtime::switch_in_environment("TILEJIT_REGROUP").value_or(true);
  request.options.line_info |= runtime::switch_in_environment("TILEJIT_LINE_INFO").value_or(false);
  return std::make_unique<runtime::Planner>(
      std::make_shared<runtime::Variant>(name, at, definition.trace, std::move(request)),
      palettes_);
}

void KernelState::dump(runtime::Variant& variant, const runtime::Launch& launch) {
  runtime::dump(variant, launch, [&](const std::string& fingerprint) {
    const std::lock_guard lock(mutex_);
    return dumped_.insert(fingerprint).second;
  });
}

KernelState::Entry* KernelState::find(size_t hash, const Backend& backend,
                                      const codegen::Facts& facts) {
  for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry)
    if (entry->second->serves(backend, facts)) return entry->second.get();
  return nullptr;
}

KernelState::Entry& KernelState::find_or_add(Backend& backend, const codegen::Facts& facts) {
  const size_t hash = facts.hash();
  if (const std::shared_lock lock(mutex_); Entry* entry = find(hash, backend, facts)) return *entry;
  const std::lock_guard lock(mutex_);
  if (Entry* entry = find(hash, backend, facts)) return *entry;
  return *entries_.emplace(hash, new Entry{&backend, facts})->second;
}

} // namespace detail
} // namespace tilejit
