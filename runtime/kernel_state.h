// What stands behind a Kernel: its definition, and the variants made of it so far.
#pragma once

#include "backend.h"
#include "planner.h"
#include "reporting.h"

#include <atomic>
#include <map>
#include <set>
#include <shared_mutex>
#include <unordered_map>

namespace tilejit::detail {

struct Compilation {
  std::shared_ptr<runtime::Variant> variant;
  /// What combines its partial results, or null; and what is exported in place of the two.
  std::shared_ptr<runtime::Variant> combine, portable;
  std::vector<runtime::Sample> samples;
  Location at;
  /// For a Call: what to call each argument, if not by its position, and the kernels around.
  std::vector<std::string> names = {};
  std::vector<CompiledKernel> earlier = {}, later = {};
};

class KernelState {
public:
  KernelState(std::string name, Definition definition, KernelOptions options, Location at)
      : name(std::move(name)), definition(std::move(definition)), options(options), at(at) {}

  struct Entry {
    Backend* backend;
    codegen::Facts facts;
    std::mutex tracing = {};
    std::atomic<bool> is_traced = false;
    std::unique_ptr<runtime::Planner> planner = {};

    bool serves(const Backend& device, const codegen::Facts& launch) const {
      return backend == &device && facts == launch;
    }
  };

  runtime::Launch launch_of(const Grid& grid, std::span<const Argument> arguments) const {
    return {name, definition.parameters, {arguments.data(), arguments.size()}, grid.size, grid.at};
  }

  /// Checks the launch, and says what it runs, which may not be ready. Nothing if the grid is
  /// empty.
  runtime::Plan plan_for(Device device, const runtime::Launch& launch, bool is_launching = false);
  /// Compiles one of those, unless that has been done.
  void prepare(Device device, runtime::Runnable& kernel, const runtime::Launch& launch,
               bool is_launching = false);
  /// Both.
  runtime::Plan prepare(Device device, const runtime::Launch& launch, bool is_launching = false);

  /// `sms` is 0 for those of a typical card.
  std::unique_ptr<runtime::Planner> specialize(const std::string& arch, int sms,
                                               const codegen::Facts& facts, Location called_at);
  /// Prints what the environment asks for, once.
  void dump(runtime::Variant& variant, const runtime::Launch& launch);

  const std::string name;
  const Definition definition;
  const KernelOptions options;
  const Location at;

  /// What `Kernel::with` has made of this kernel.
  std::vector<Kernel> others;
  /// The same with a flag as one more parameter, for each mask of arguments that has been scanned.
  std::map<uint64_t, Kernel> after_scans;
  std::mutex others_mutex;
  codegen::Scan scan; ///< set in those

private:
  Entry* find(size_t hash, const Backend& backend, const codegen::Facts& facts);
  Entry& find_or_add(Backend& backend, const codegen::Facts& facts);
  void check_may_compile(const runtime::Launch& launch, bool is_launching) const;
  void count_constants(const codegen::Facts& facts);

  std::shared_mutex mutex_;
  std::unordered_multimap<size_t, std::unique_ptr<Entry>> entries_;
  /// Most launches are like the one before, and find it here with no hash and no lock.
  std::atomic<Entry*> latest_ = nullptr;
  std::set<std::string> dumped_;
  std::shared_ptr<codegen::Palettes> palettes_ = std::make_shared<codegen::Palettes>();
  /// The values that each constant parameter has had.
  std::map<int, std::set<uint64_t>> constants_;
};

} // namespace tilejit::detail
