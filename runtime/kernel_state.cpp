#include "kernel_state.h"

#include "dumps.h"
#include "environment.h"

namespace tilejit::detail {

const KernelState::Entry* KernelState::prepare(Device device, const runtime::Launch& launch) {
  const codegen::Facts facts = runtime::find_facts(launch, options.hints, device);
  if (llvm::is_contained(launch.grid, 0)) return nullptr;

  Backend& backend = Access::backend(device);
  Entry* entry = latest_.load(std::memory_order_acquire);
  if (!entry || !entry->serves(backend, facts)) {
    entry = &find_or_add(backend, facts);
    latest_.store(entry, std::memory_order_release);
  }
  if (!entry->is_ready.load(std::memory_order_acquire)) {
    // A failure leaves the entry to be tried again.
    const std::lock_guard lock(entry->preparing);
    if (!entry->is_ready) {
      entry->variant = specialize(backend.arch(), facts, launch);
      entry->executable = backend.prepare(entry->variant);
      entry->is_ready = true;
    }
  }
  entry->variant->check(launch);
  return entry;
}

std::shared_ptr<runtime::Variant> KernelState::specialize(const std::string& arch,
                                                          const codegen::Facts& facts,
                                                          const runtime::Launch& launch) {
  codegen::Request request{codegen::Target::named(arch, options.max_sm, launch.at), options, facts};
  request.options.regroup &= runtime::switch_in_environment("TILEJIT_REGROUP").value_or(true);
  request.options.line_info |= runtime::switch_in_environment("TILEJIT_LINE_INFO").value_or(false);
  auto variant = std::make_shared<runtime::Variant>(name, at, definition.trace, std::move(request));
  runtime::dump(*variant, launch, [&](const std::string& fingerprint) {
    const std::lock_guard lock(mutex_);
    return dumped_.insert(fingerprint).second;
  });
  return variant;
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

} // namespace tilejit::detail
