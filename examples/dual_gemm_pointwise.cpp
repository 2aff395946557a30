// W = (A·B + A·C)², from a text file to a text file. The kernel is in kernels/matmul.cpp, and the
// format in docs/examples.md.
#include "support/matrix_text.h"
#include "support/measure.h"

using namespace example;

namespace {

/// Checks every element of a small W. Of a large one, it checks some in each row and each column.
void check_sample(const Tensors& tensors, const Floats& w, int64_t n) {
  const Floats a = tensors[0].to_host<float>(), b = tensors[1].to_host<float>(),
               c = tensors[2].to_host<float>();
  const double rounding = tensors[3].dtype() == tj::f16 ? 1e-3 : 1e-6;
  struct Sample {
    int64_t row, column;
    double sum = 0, size = 0;
  };
  std::vector<Sample> samples;
  for (int64_t i = 0; i < n * n; i += n <= 256 ? 1 : n - 1) samples.push_back({i / n, i % n});
  // A few k at a time, so that both the rows of A and the rows of B are read in runs.
  for (int64_t first = 0; first < n; first += 16)
    for (auto& [row, column, sum, size] : samples)
      for (int64_t k = first; k < std::min(first + 16, n); ++k) {
        const double x = a[row * n + k], y = b[k * n + column], z = c[k * n + column];
        sum += x * (y + z);
        size += std::abs(x * y) + std::abs(x * z);
      }
  for (const auto& [row, column, sum, size] : samples) {
    const double found = w[row * n + column];
    const double slack = 1e-4 * size,
                 allowed = slack * (2 * std::abs(sum) + slack) + rounding * sum * sum + 1e-7;
    if (!(std::abs(found - sum * sum) <= allowed))
      throw std::runtime_error(
          fmt::format("mismatch: W[{}, {}] is {}, not {}", row, column, found, sum * sum));
  }
}

} // namespace

int main(int argc, char** argv) {
  return guarded([&] {
    Options options(
        argc, argv,
        "Reads the f16 matrices A, B and C from stdin, and writes (A B + A C)^2 to stdout:\n"
        "  dual_gemm_pointwise -N 512 < input.dat > output.dat\n"
        "A matrix is a line '<nrows> <ncols>', then its rows. # starts a comment.");
    const tj::Shape given = options.sizes(
        "-N", "rows and columns of each matrix (default: what A's header says)", {}, {});
    const std::string type = options.text("--out", "the type of W: f32 or f16", "f32");
    options.finish();
    if (type != "f32" && type != "f16")
      throw std::runtime_error("--out takes f32 or f16, not '" + type + "'");

    const tj::Device device = tj::Device::best();
    int64_t n = given.empty() ? 0 : given[0];
    MatrixReader reader(stdin);
    Tensors tensors;
    for (const char* name : {"A", "B", "C"}) {
      const std::vector<double> values = reader.read(name, n);
      tensors.push_back(tj::Tensor::from_host(device, values, {n, n}, tj::f16));
    }
    reader.expect_end();

    tensors.push_back(tj::Tensor::empty(device, {n, n}, type == "f16" ? tj::f16 : tj::f32));
    const MakeCall make = [](const Tensors& t) {
      return kernels::dual_gemm(t[0], t[1], t[2], t[3]);
    };
    make(tensors).launch(device.stream());
    const Floats w = tensors[3].to_host<float>();
    if (std::any_of(w.begin(), w.end(), [](float x) { return std::isinf(x); }))
      throw std::runtime_error("W has values beyond f16; use --out f32");
    check_sample(tensors, w, n);
    fmt::print(stderr, "N = {} {}\n", n,
               speed(time(make, tensors), {bytes_of(tensors), 4 * std::pow(n, 3), true}));
    write_matrix(stdout, w, n);
  });
}
