#include "preamble.h"

#include "analysis/idle_trips.h"
#include "chain.h"
#include "kernel_state.h"
#include "target/target.h"
#include "tilejit/tilejit.h"

#include <deque>
#include <numeric>

namespace tilejit::runtime {

namespace {

/// The axes by falling stride.
std::vector<int> memory_order(const Tensor& tensor) {
  std::vector<int> order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  llvm::stable_sort(order, [&](int a, int b) {
    return std::pair(tensor.shape(a) == 1, std::abs(tensor.strides()[a])) >
           std::pair(tensor.shape(b) == 1, std::abs(tensor.strides()[b]));
  });
  return order;
}

/// Blocks lie along the last axis, the one before it, and all the others.
std::vector<Tile> index_of_block(const View& x) {
  std::vector<Tile> index(x.rank(), bid(0));
  index[x.rank() - 2] = bid(1);
  Tile rest = bid(2);
  for (int axis = x.rank() - 3; axis >= 0; --axis) {
    index[axis] = rest % x.shape(axis);
    rest = rest / x.shape(axis);
  }
  return index;
}

Shape matrix_tile(int rank, int rows, int columns) {
  Shape tile(rank, 1);
  tile[rank - 2] = rows;
  tile[rank - 1] = columns;
  return tile;
}

Grid grid_over(const Tensor& x, int rows, int columns, Location at) {
  return {cdiv(x.shape(-1), columns), cdiv(x.shape(-2), rows),
          x.size() / std::max<int64_t>(x.shape(-2) * x.shape(-1), 1), at};
}

Call scanning(const Tensor& x, const Tensor& flag, Location at) {
  static const auto* const kernel =
      new Kernel("scan_for_infinities", [](View x, View flag, int rows, int columns) {
        const Tile tile = load(x, index_of_block(x), matrix_tile(x.rank(), rows, columns));
        const Tile largest = max(abs(astype(tile, f32)), all_axes, {.propagate_nan = true});
        if_then(!(largest <= codegen::largest_small), [&] { atomic_store(flag, {0}, 1); });
      });
  if (x.rank() < 2) return scanning(x.reshape({1, -1}), flag, at);
  const auto columns = static_cast<int>(padded(std::clamp<int64_t>(x.shape(-1), 16, 512)));
  const int rows = 8192 / columns;
  return {*kernel, grid_over(x, rows, columns, at), x, flag, rows, columns};
}

Kernel after_scan(const Kernel& kernel, uint64_t scanned) {
  detail::KernelState& state = detail::Access::state(kernel);
  const std::lock_guard lock(state.others_mutex);
  if (!state.after_scans.contains(scanned)) {
    detail::Definition definition = state.definition;
    const codegen::Scan scan = {scanned, count_of(definition.parameters)};
    definition.parameters.push_back({detail::Parameter::Kind::view});
    const Kernel made = detail::Access::kernel(state.name, definition, state.options, state.at);
    detail::Access::state(made).scan = scan;
    state.after_scans.emplace(scanned, made);
  }
  return state.after_scans.at(scanned);
}

} // namespace

Call copying(const Tensor& to, const Tensor& from, Location at) {
  static const auto* const kernel = new Kernel("copy_from", [](View to, View from, int rows,
                                                               int columns) {
    const std::vector<Tile> index = index_of_block(to);
    store(to, index, astype(load(from, index, matrix_tile(to.rank(), rows, columns)), to.dtype()));
  });
  if (to.rank() < 2) return copying(to.reshape({1, -1}), from.reshape({1, -1}), at);
  const int64_t height = to.shape(-2), width = to.shape(-1);
  const bool has_long_rows = width >= 512 && to.strides().back() == 1 && from.strides().back() == 1;
  const int rows = height < 32     ? 1
                   : has_long_rows ? 8
                                   : 32,
            columns = rows == 1 && width > 64 ? 1024
                      : has_long_rows         ? 512
                                              : 64;
  return {*kernel, grid_over(to, rows, columns, at), to, from, rows, columns};
}

Call after_preamble(const Kernel& kernel, const Grid& grid, std::span<const Argument> arguments,
                    Preamble preamble) {
  Arguments changed(arguments.begin(), arguments.end());
  std::deque<Temporary> temporaries;
  std::vector<Call> before;
  for (uint64_t left = preamble.misaligned; left; left &= left - 1) {
    Argument& argument = changed[std::countr_zero(left)];
    const Tensor& tensor = *detail::Access::tensor(argument);
    // The axes keep their order in memory, and each row starts a line.
    const std::vector<int> order = memory_order(tensor);
    Shape strides(order.size());
    int64_t covered = 1;
    for (const int axis : llvm::reverse(order)) {
      strides[axis] = covered;
      covered =
          round_up(covered * tensor.shape(axis), codegen::line_bytes / size_of(tensor.dtype()));
    }
    const Tensor& copy = temporaries.emplace_back(tensor.shape(), strides, tensor.dtype(), grid.at);
    before.push_back(copying(copy.permute(order), tensor.permute(order), grid.at));
    argument = copy;
  }
  if (preamble.scanned) {
    const Tensor& flag =
        temporaries.emplace_back(Temporary::zeros(Device::cpu(), {1}, i32, grid.at));
    for (uint64_t left = preamble.scanned; left; left &= left - 1) {
      const Tensor& tensor = *detail::Access::tensor(changed[std::countr_zero(left)]);
      before.push_back(scanning(tensor.permute(memory_order(tensor)), flag, grid.at));
    }
    changed.emplace_back(flag);
  }
  Call call = Call::from_list(preamble.scanned ? after_scan(kernel, preamble.scanned) : kernel,
                              grid, changed);
  for (const Call& first : llvm::reverse(before)) call = call.preceded_by(first);
  return call;
}

Call with_preambles(const Call& call, Device device) {
  const auto& chain = detail::Access::chain(call);
  const std::vector<Step> placed_steps = chain->placed_steps(device);
  std::optional<Call> whole;
  for (const auto& [step, placed] : llvm::zip(chain->steps(), placed_steps)) {
    detail::KernelState& state = detail::Access::state(step->kernel);
    const Plan plan = state.plan_for(device, state.launch_of(placed.grid, placed.list()));
    const Call next = after_preamble(step->kernel, step->grid, step->list(), plan.preamble);
    whole = whole ? whole->followed_by(next) : next;
  }
  return *whole;
}

} // namespace tilejit::runtime
