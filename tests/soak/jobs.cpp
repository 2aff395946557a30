// What the soak runs: the ready kernels, then random product loops and general programs.
#include "fuzz/generators/products.h"
#include "fuzz/generators/program.h"
#include "soak/soak.h"
#include "tilejit/kernels.h"

#include <fmt/format.h>

namespace soak {
namespace {

namespace ready = tj::kernels;
using std::int64_t;
using tj::Device;
using tj::Shape;
using tj::Tensor;
using Maker = std::function<fuzz::Trial(Device)>;

std::vector<std::vector<uint8_t>> bytes_of(const fuzz::Trial& trial) {
  std::vector<std::vector<uint8_t>> all;
  for (const auto& output : trial.outputs) all.push_back(as_bytes(output.whole).to_host<uint8_t>());
  return all;
}

Prepared against_interpreter(fuzz::Trial actual, const fuzz::Trial& expected,
                             double tolerance = 0) {
  Prepared prepared{std::move(actual), expected, bytes_of(expected), tolerance};
  expected.call.launch(Device::cpu().stream());
  return prepared;
}

Prepared products(uint64_t seed, Device on) {
  const fuzz::Trial expected = fuzz::product_trial({seed}, Device::cpu());
  int64_t bytes = 0;
  for (const auto& output : expected.outputs) bytes += as_bytes(output.whole).size();
  // Enough to fill every SM several times over, and to give a persistent block many tiles.
  const auto [rows, columns, unused] = expected.call.grid().size;
  const int64_t blocks = fuzz::Dice(seed).pick({700, 1500, 4000}),
                replicas =
                    on.is_gpu() ? std::min(blocks / (rows * columns), (64 << 20) / bytes) : 2;
  return against_interpreter(fuzz::product_trial({seed, {}, static_cast<int>(replicas)}, on),
                             expected);
}

std::vector<int8_t> small_integers(int64_t count, uint64_t seed) {
  fuzz::Dice dice(seed);
  std::vector<int8_t> values(count);
  for (int64_t i = 0, digits = 0; i < count; ++i, digits /= 3) {
    if (i % 16 == 0) digits = dice.below(43'046'721); // 3^16
    values[i] = static_cast<int8_t>(digits % 3 - 1);
  }
  return values;
}

Tensor poisoned(Device on, const Shape& shape, tj::DType dtype) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return Tensor::from_host(on, std::vector<int8_t>(count, 101), shape, dtype);
}

fuzz::Trial trial_of(tj::Call call, const Tensor& out) {
  return {std::move(call), {{"out", out}}, std::make_shared<std::string>()};
}

/// Too large for the interpreter. A's rows repeat, so that plain loops need sum only a few.
Prepared matmul(Device on, int64_t m, int64_t n, int64_t k, tj::DType dtype, const Shape& tile) {
  const int64_t distinct = std::min<int64_t>(m, 17);
  std::vector<int8_t> a = small_integers(distinct * k, 1);
  const std::vector<int8_t> weights = small_integers(n * k, 2);
  std::vector<int> sums(m * n);
  for (int64_t i = 0; i < distinct * n; ++i) {
    const int8_t *x = &a[i / n * k], *y = &weights[i % n * k];
    int sum = 0;
    for (int64_t p = 0; p < k; ++p) sum += x[p] * y[p];
    sums[i] = sum;
  }
  for (int64_t i = distinct * n; i < m * n; ++i) sums[i] = sums[i - distinct * n];
  a.resize(m * k);
  for (int64_t i = distinct * k; i < m * k; ++i) a[i] = a[i - distinct * k];

  const tj::DType result = dtype == tj::i8 ? tj::i32 : tj::size_of(dtype) == 2 ? dtype : tj::f32;
  const Tensor out = poisoned(on, {m, n}, result);
  const fuzz::Trial actual = trial_of(
      ready::matmul(Tensor::from_host(on, a, {m, k}, dtype),
                    Tensor::from_host(on, weights, {n, k}, dtype).permute({1, 0}), out, tile)
          .with({.keeps_tile = !tile.empty()}),
      out);
  return {actual, trial_of(actual.call, Tensor::from_host(Device::cpu(), sums, {m, n}, result)),
          bytes_of(actual)};
}

void add_ready_kernels(std::vector<Job>& jobs, bool is_large, int launches) {
  const auto size = [&](int64_t large) {
    return is_large ? large : std::min<int64_t>(large, 24 + large % 7 * 40);
  };
  const auto product = [&](int64_t m, int64_t n, int64_t k, tj::DType dtype,
                           const Shape& tile = {}) {
    m = size(m), n = size(n), k = is_large ? k : 640;
    jobs.push_back({fmt::format("matmul {}x{}x{} {}", m, n, k, tj::name_of(dtype)), launches,
                    [=](Device on) { return matmul(on, m, n, k, dtype, tile); }});
  };
  product(8, 4096, 14336, tj::bf16);
  product(8, 6144, 4096, tj::bf16, {16, 64, 128});
  product(16, 14336, 4096, tj::f8e4m3);
  product(1, 4096, 4096, tj::f16);
  product(64, 8192, 4096, tj::f16);
  product(4096, 4096, 1024, tj::bf16);
  product(2500, 3001, 1001, tj::f16);
  product(4096, 2048, 512, tj::i8);
  product(2048, 2048, 256, tj::tf32);

  // Each makes its call from inputs of the given shapes, and then an output.
  using Tensors = std::vector<Tensor>;
  const auto other = [&](const std::string& name, const std::vector<Shape>& shapes, tj::DType dtype,
                         double tolerance, const std::function<tj::Call(const Tensors&)>& call) {
    const Maker make = [=](Device on) {
      Tensors t;
      for (const Shape& shape : shapes) {
        t.push_back(poisoned(on, shape, dtype));
        if (t.size() < shapes.size())
          t.back() = Tensor::from_host(on, small_integers(t.back().size(), t.size()), shape, dtype);
      }
      return trial_of(call(t), t.back());
    };
    jobs.push_back({name, launches, [=](Device on) {
                      return against_interpreter(make(on), make(Device::cpu()), tolerance);
                    }});
  };
  const int64_t rows = size(2048), columns = size(2000), long_row = is_large ? 65536 : 4096,
                few = is_large ? 96 : 2;
  const Shape matrix = {rows, columns},
              heads = {is_large ? 4 : 1, is_large ? 24 : 1, size(500), 64};
  for (const bool causal : {false, true})
    other(causal ? "causal attention" : "attention", {heads, heads, heads, heads}, tj::f16, 5e-3,
          [=](const Tensors& t) { return ready::attention(t[0], t[1], t[2], t[3], causal); });
  other("dual_gemm", {{rows, 256}, {256, columns}, {256, columns}, matrix}, tj::f16, 0,
        [](const Tensors& t) { return ready::dual_gemm(t[0], t[1], t[2], t[3]); });
  other("softmax", {matrix, matrix}, tj::f32, 1e-6,
        [](const Tensors& t) { return ready::softmax(t[0], t[1]); });
  other("layer_norm", {{few, long_row}, {long_row}, {long_row}, {few, long_row}}, tj::f32, 1e-3,
        [](const Tensors& t) { return ready::layer_norm(t[0], t[1], t[2], t[3]); });
  other("rms_norm", {matrix, {columns}, matrix}, tj::bf16, 1e-2,
        [](const Tensors& t) { return ready::rms_norm(t[0], t[1], t[2]); });
  other("transpose", {matrix, {columns, rows}}, tj::f16, 0,
        [](const Tensors& t) { return ready::transpose(t[0], t[1]); });
  other("copy", {matrix, matrix}, tj::i8, 0,
        [](const Tensors& t) { return ready::copy(t[0], t[1]); });
  other("add", {matrix, matrix, matrix}, tj::f16, 0,
        [](const Tensors& t) { return ready::add(t[0], t[1], t[2]); });
  other("diagonal_scale", {matrix, {columns}, matrix}, tj::f32, 0,
        [](const Tensors& t) { return ready::diagonal_scale(t[0], t[1], t[2]); });
  other("row_sum", {matrix, {rows}}, tj::f32, 0,
        [](const Tensors& t) { return ready::row_sum(t[0], t[1]); });
  other("row_cumsum", {matrix, matrix}, tj::f32, 0,
        [](const Tensors& t) { return ready::row_cumsum(t[0], t[1]); });
}

} // namespace

Tensor as_bytes(const Tensor& whole, int64_t rows) {
  const int64_t each = whole.size() * tj::size_of(whole.dtype()) / rows;
  return Tensor::wrap(whole.device(), whole.data(), {rows, each}, {each, 1}, tj::u8);
}

std::vector<Job> jobs_for(const Options& options) {
  const int each = std::max(tj::cdiv(options.launches, std::max(options.programs, 1)), 2);
  const bool is_large = options.device == "gpu";
  std::vector<Job> jobs;
  if (options.only.empty() || options.only == "ready")
    add_ready_kernels(jobs, is_large, is_large ? 4 * each : each);
  for (int i = 0; i < options.programs && options.only != "ready"; ++i) {
    const uint64_t seed = uint64_t{0} + options.seed + i;
    if (options.only.empty() ? seed % 5 < 4 : options.only == "products")
      jobs.push_back({fmt::format("product loop, seed {}", seed), each,
                      [=](Device on) { return products(seed, on); }});
    else
      jobs.push_back({fmt::format("general program, seed {}", seed), each, [=](Device on) {
                        const fuzz::Program program(seed);
                        return against_interpreter(general_trial(program, on),
                                                   general_trial(program, Device::cpu()));
                      }});
  }
  return jobs;
}

} // namespace soak
