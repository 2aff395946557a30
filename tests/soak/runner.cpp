// The first launch is compared with the expected values on the host. Every launch is compared with
// the first on the device, bit for bit, so that the streams never wait for the host.
#include "chain.h"
#include "kernel_state.h"
#include "soak/soak.h"
#include "tilejit/kernels.h"

namespace soak {
namespace {

using tj::Tensor;
using tj::Tile;
using tj::View;

/// Counts the bytes in each row of `output` that differ from `first`, and restores `initial`.
void compare_and_restore(View output, View first, View initial, View differences,
                         tj::Scalar<int> launch) {
  constexpr int width = 4096;
  const Tile each = tj::num_tiles(output, 1, width);
  Tile wrong = tj::zeros({1, width}, tj::i32);
  for (const Tile i : tj::range(tj::bid(0), output.shape(0) * each, tj::num_blocks(0))) {
    const Tile row = i / each, part = i % each;
    wrong += tj::astype(tj::load(output, {row, part}, {1, width}) !=
                            tj::load(first, {0, part}, {1, width}),
                        tj::i32);
    tj::store(output, {row, part}, tj::load(initial, {0, part}, {1, width}));
  }
  const Tile total = tj::sum(wrong);
  tj::if_then(total > 0, [&] { tj::atomic_add(differences, {launch}, total); });
}

/// Small blocks that fit beside any other, and keep shared memory's pipes full.
void churn(View x, View out) {
  Tile sums = tj::zeros({16, 32}, tj::f32);
  for (const Tile k : tj::range(tj::num_tiles(x, 1, 128))) {
    const Tile weights = tj::astype(tj::load(x, {tj::bid(0), k}, {32, 128}), tj::f16);
    sums =
        tj::mma(tj::astype(tj::load(x, {0, k}, {16, 128}), tj::f16), tj::transpose(weights), sums);
  }
  tj::store(out, {0, tj::bid(0)}, sums);
}

Tensor upload(tj::Device device, const std::vector<uint8_t>& bytes) {
  return Tensor::from_host(device, bytes, {1, std::ssize(bytes)});
}

} // namespace

Runner::Runner(tj::Device device, int max_sm)
    : device_(device), max_sm_(max_sm), own_(device.new_stream()), other_(device.new_stream()) {
  const int64_t rows = device.is_gpu() ? 16384 : 32, columns = device.is_gpu() ? 4096 : 128,
                side = columns / 2;
  noise_.emplace_back(tj::Kernel("churn", churn, {.max_sm = 80}), rows / 32,
                      Tensor::zeros(device, {rows, columns}, tj::i8),
                      Tensor::empty(device, {16, rows}, tj::f32));
  noise_.push_back(tj::kernels::transpose(Tensor::zeros(device, {side, side}, tj::f32),
                                          Tensor::empty(device, {side, side}, tj::f32)));
  for (const tj::Call& call : noise_) call.launch(other_);

  // The comparison is a generated kernel too, so see it find one byte.
  std::vector<uint8_t> bytes(10000);
  const Tensor first = upload(device, {bytes.begin(), bytes.begin() + 5000}),
               differences = Tensor::zeros(device, {2}, tj::i32);
  bytes.back() = 1;
  const Tensor output = upload(device, bytes);
  for (const int launch : {0, 1})
    check(as_bytes(output, 2), first, first, differences, launch).launch(own_);
  if (differences.to_host<int>() != std::vector{1, 0})
    throw tj::Error("the kernel that compares results is itself wrong");
}

tj::Call Runner::check(const Tensor& output, const Tensor& first, const Tensor& initial,
                       const Tensor& differences, int launch) const {
  static const tj::Kernel kernel("compare_and_restore", compare_and_restore, {.regroup = false});
  return {kernel, device_.is_gpu() ? 1024 : 1, output, first, initial, differences, launch};
}

std::string Runner::run(Prepared& job, int launches) const {
  for (tj::runtime::Step& step :
       tj::detail::Chain::edit(tj::detail::Access::chain(job.actual.call))) {
    tj::KernelOptions options = tj::detail::Access::state(step.kernel).options;
    if (!max_sm_ || (options.max_sm && options.max_sm <= max_sm_)) continue;
    options.max_sm = max_sm_;
    step.kernel = step.kernel.with(options);
  }
  struct Watched {
    Tensor replicas, first, initial;
  };
  std::vector<Watched> outputs;
  // The last count takes what the outputs held to begin with.
  const Tensor differences = Tensor::zeros(device_, {launches + 1}, tj::i32);
  const auto check_all = [&](int launch) {
    for (const Watched& x : outputs)
      check(x.replicas, x.first, x.initial, differences, launch).launch(own_);
  };
  for (auto [output, bytes] : llvm::zip(job.actual.outputs, job.initial)) {
    const Tensor initial = upload(device_, bytes);
    outputs.push_back(
        {as_bytes(output.whole, as_bytes(output.whole).size() / initial.size()), initial, initial});
  }
  check_all(launches);

  job.actual.call.launch(own_);
  std::string wrong = difference(job.actual, job.expected, job.tolerance);
  for (Watched& x : outputs)
    x.first = upload(device_, x.replicas.slice(0, 0, 1).to_host<uint8_t>());
  check_all(0);
  for (int launch = 1; launch < launches; ++launch) {
    // Two at first, so that the other stream is ahead. The last tenth run alone.
    if (device_.is_gpu() && launch < launches * 9 / 10)
      for (int i = launch == 1 ? 0 : 1; i < 2; ++i) noise_[(launch + i) % 4 == 3].launch(other_);
    job.actual.call.launch(own_);
    check_all(launch);
  }

  std::vector<int> counts = differences.to_host<int>();
  counts.pop_back();
  if (const auto bad = launches - llvm::count(counts, 0))
    wrong += fmt::format("{}{} of {} launches differ from the first result, in up to {} bytes",
                         wrong.empty() ? "" : "; ", bad, launches,
                         *std::max_element(counts.begin(), counts.end()));
  return wrong;
}

} // namespace soak
