#include "backend.h"
#include "dumps.h"
#include "environment.h"
#include "reporting.h"

#include <atomic>
#include <set>
#include <shared_mutex>
#include <unordered_map>

namespace tilejit {
namespace detail {

struct Compilation {
  std::shared_ptr<runtime::Variant> variant;
  std::vector<runtime::Sample> samples;
};

class KernelState {
public:
  KernelState(std::string name, Definition definition, KernelOptions options, Location at)
      : name(std::move(name)), definition(std::move(definition)), options(options), at(at) {}

  struct Entry {
    Backend* backend;
    codegen::Facts facts;
    std::mutex preparing = {};
    std::atomic<bool> is_ready = false;
    std::shared_ptr<runtime::Variant> variant = {};
    std::unique_ptr<Executable> executable = {};
  };

  /// Compiles on the first call. A failure leaves the entry to be tried again.
  Entry& ready_entry(Backend& backend, const codegen::Facts& facts, const runtime::Launch& launch) {
    Entry& entry = find_or_add(backend, facts);
    if (entry.is_ready.load(std::memory_order_acquire)) return entry;
    const std::lock_guard lock(entry.preparing);
    if (!entry.is_ready) {
      entry.variant = specialize(backend.arch(), facts, launch);
      entry.executable = backend.prepare(entry.variant);
      entry.is_ready = true;
    }
    return entry;
  }

  std::shared_ptr<runtime::Variant> specialize(const std::string& arch, const codegen::Facts& facts,
                                               const runtime::Launch& launch) {
    codegen::Plan plan(codegen::Arch::named(arch, options.max_sm, launch.at), options, facts);
    const std::string regroup = runtime::environment("TILEJIT_REGROUP");
    if (!regroup.empty() && regroup != "on" && regroup != "off")
      fail({}, "TILEJIT_REGROUP is {}, but takes on or off", in_quotes(regroup));
    plan.options.regroup &= regroup != "off";
    auto variant = std::make_shared<runtime::Variant>(name, at, definition.trace, std::move(plan));
    runtime::dump(*variant, launch, [&](const std::string& fingerprint) {
      const std::lock_guard lock(mutex_);
      return dumped_.insert(fingerprint).second;
    });
    return variant;
  }

  const std::string name;
  const Definition definition;
  const KernelOptions options;
  const Location at;
  /// What `Kernel::with` has made of this kernel.
  std::vector<Kernel> others;
  std::mutex others_mutex;

private:
  Entry* find(size_t hash, const Backend& backend, const codegen::Facts& facts) {
    for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry)
      if (entry->second->backend == &backend && entry->second->facts == facts)
        return entry->second.get();
    return nullptr;
  }

  Entry& find_or_add(Backend& backend, const codegen::Facts& facts) {
    const size_t hash = facts.hash();
    if (const std::shared_lock lock(mutex_); Entry* entry = find(hash, backend, facts))
      return *entry;
    const std::lock_guard lock(mutex_);
    if (Entry* entry = find(hash, backend, facts)) return *entry;
    return *entries_.emplace(hash, new Entry{&backend, facts})->second;
  }

  std::shared_mutex mutex_;
  std::unordered_multimap<size_t, std::unique_ptr<Entry>> entries_;
  std::set<std::string> dumped_;
};

} // namespace detail

namespace {

/// A grid that fills the chip, along the axes that the kernel asks about.
codegen::GridFacts large_grid(const detail::KernelState& kernel, const codegen::Facts& facts) {
  codegen::GridFacts grid{.total_bits = 15};
  ir::walk(*dsl::trace(kernel.name, kernel.at, kernel.definition.trace, facts.signature())->body,
           [&](const ir::Op& op) {
             if (op.opcode == ir::Opcode::block_id)
               grid.axis_bits[op.number] = codegen::GridFacts::max_axis_bits;
           });
  return grid;
}

} // namespace

Kernel::Kernel(std::string name, detail::Definition definition, KernelOptions options,
               Location at) {
  if (count_of(definition.parameters) > limits::parameters)
    fail(at, "a kernel has at most {} parameters", limits::parameters);
  if (options.warps != 0 && (!is_power_of_two(options.warps) || options.warps > 32))
    fail(at, "warps must be a power of two up to 32, not {}", options.warps);
  if (options.stages < 0 || options.stages > 16)
    fail(at, "stages must be at most 16, not {}", options.stages);
  if (options.max_sm != 0 && options.max_sm < 75)
    fail(at, "max_sm must be at least 75, not {}", options.max_sm);
  state_ =
      std::make_shared<detail::KernelState>(std::move(name), std::move(definition), options, at);
}

void Kernel::launch_list(const Stream& stream, const Grid& grid,
                         std::span<const Argument> args) const {
  const runtime::Launch launch{
      state_->name, state_->definition.parameters, {args.data(), args.size()}, grid.size, grid.at};
  const codegen::Facts facts = runtime::find_facts(launch, state_->options.hints, stream.device());
  if (llvm::is_contained(grid.size, 0)) return;
  const auto& entry = state_->ready_entry(detail::Access::backend(stream.device()), facts, launch);
  entry.variant->check_assumptions(launch);
  entry.executable->launch(stream.handle(), launch);
}

CompiledKernel Kernel::compile_list(const Target& target, std::span<const Argument> args) const {
  const runtime::Launch launch{state_->name,
                               state_->definition.parameters,
                               {args.data(), args.size()},
                               target.grid.value_or(Grid(1)).size,
                               target.at};
  codegen::Facts facts = runtime::find_facts(launch, state_->options.hints, std::nullopt);
  if (!target.grid) facts.grid = large_grid(*state_, facts);
  const auto variant = state_->specialize(target.arch, facts, launch);
  variant->lowered();
  return CompiledKernel(std::make_shared<detail::Compilation>(
      detail::Compilation{variant, runtime::samples_of(launch)}));
}

Kernel Kernel::with(KernelOptions options, Location at) const {
  const std::lock_guard lock(state_->others_mutex);
  if (options == state_->options) return *this;
  for (const Kernel& other : state_->others)
    if (other.state_->options == options) return other;
  return state_->others.emplace_back(Kernel(state_->name, state_->definition, options, at));
}

const std::string& Kernel::name() const { return state_->name; }

std::string CompiledKernel::ir() const { return compilation_->variant->ir(); }
std::string CompiledKernel::cuda() const { return compilation_->variant->lowered().cuda; }
std::string CompiledKernel::ptx() const { return compilation_->variant->binary().ptx; }
std::string CompiledKernel::cubin() const { return compilation_->variant->binary().cubin; }

Report CompiledKernel::report() const {
  return runtime::make_report(*compilation_->variant, compilation_->samples);
}

} // namespace tilejit
