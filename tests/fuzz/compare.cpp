// Runs random programs on the device under test and on the interpreter. TILEJIT_FUZZ=first:count
// picks the seeds.
#include "fuzz/program.h"

#include <fmt/ranges.h>

namespace {

using namespace test;
using fuzz::Dice;
using fuzz::Program;

/// A ragged matrix inside a larger one, at some offset and with some strides.
struct Embedded {
  Embedded(tj::Device on, Dice& dice, const Program& program, tj::DType dtype, bool is_small)
      : whole(Tensor::empty(on, {0}, dtype)), view(whole) {
    const auto extent = [&](int64_t full) {
      return std::max<int64_t>(full - dice.pick({0, 0, 1, 3, 8, -8}), 1);
    };
    const int64_t least = is_small ? 80 : 1;
    const int64_t rows = extent(std::max(program.rows * program.grid_rows,
                                         std::min(least, 80 * 128 / program.columns))),
                  columns = extent(std::max(program.columns * program.grid_columns,
                                            std::min(least, 80 * 128 / program.rows)));
    const bool transposed = dice.one_in(4);
    const int64_t outer = transposed ? columns : rows, inner = transposed ? rows : columns;
    const int64_t step = dice.pick({1, 1, 1, 1, 1, 2}), start = dice.pick({0, 0, 0, 1, 2, 16});
    const int64_t width =
        dice.one_in(4) ? start + inner * step : tj::cdiv(start + inner * step, 16) * 16;
    const Numbers values = generate(outer * width, [&](int64_t) {
      return is_small ? dice.below(4) : (dice.below(2000) - 600) / 16.0;
    });
    whole = Tensor::from_host(on, values, {outer, width}, dtype);
    view = whole.slice(1, start, start + inner * step, step);
    if (dice.one_in(10)) view = view.slice(0, outer - 1, -1, -1);
    if (transposed) view = view.permute({1, 0});
  }

  Tensor whole, view;
};

struct Result {
  fuzz::Listing listing;
  std::string tensors;
  std::vector<Numbers> written;
};

void run_on(tj::Device on, const Program& program, Result& result) {
  Dice dice(program.seed * 31);
  const tj::DType factors = dice.dtype();
  std::vector<Embedded> t;
  for (const char* name : {"in0", "in1", "in2", "scratch", "out0", "out1"}) {
    const bool is_factor = t.size() == 1 || t.size() == 2;
    const Embedded& made =
        t.emplace_back(on, dice, program, is_factor ? factors : dice.dtype(), is_factor);
    result.tensors +=
        fmt::format("// {}: {} {}, strides {}, {} bytes in\n", name, tj::name_of(made.view.dtype()),
                    made.view.shape(), made.view.strides(),
                    static_cast<char*>(made.view.data()) - static_cast<char*>(made.whole.data()));
  }
  const Tensor counts = Tensor::zeros(on, {60}, tj::i32);
  const tj::Kernel kernel(
      "random",
      [&](View a, View b, View c, View scratch, View counts, View x, View y,
          tj::Scalar<int> scalar) {
        result.listing = fuzz::trace(program, {{a, b, c}, scratch, counts, {x, y}, scalar});
      },
      program.options);
  kernel.launch(on.stream(), {program.grid_rows, program.grid_columns}, t[0].view, t[1].view,
                t[2].view, t[3].view, counts, t[4].view, t[5].view, 1);
  for (const Tensor& tensor : {t[3].whole, t[4].whole, t[5].whole, counts})
    result.written.push_back(numbers(tensor));
}

/// How the device differs from the interpreter; empty if it does not.
std::string difference(const Program& program, Result& expected) {
  Result actual;
  run_on(tj::Device::cpu(), program, expected);
  try {
    run_on(device(), program, actual);
  } catch (const tj::Error& error) {
    return error.what();
  }
  for (size_t i = 0; i < actual.written.size(); ++i)
    if (const std::string wrong = mismatch(actual.written[i], expected.written[i]); !wrong.empty())
      return fmt::format("{}: {}", std::array{"scratch", "out0", "out1", "counts"}[i], wrong);
  return "";
}

/// Leaves out every step that the failure does not need.
std::string shrunk(Program program, const std::vector<int>& steps) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    Result unused;
    program.skipped.insert(*step);
    if (difference(program, unused).empty()) program.skipped.erase(*step);
  }
  Result result;
  const std::string wrong = difference(program, result);
  const tj::KernelOptions& options = program.options;
  return fmt::format(
      "seed {}: {}\n// grid {} x {}, scalar 1, regroup {}, hints {}, warps {}, max_sm {}\n{}{}",
      program.seed, wrong, program.grid_rows, program.grid_columns, options.regroup, options.hints,
      options.warps, options.max_sm, result.tensors, result.listing.text);
}

void check_program(uint64_t seed) {
  const Program program(seed);
  Result expected;
  const bool agrees = difference(program, expected).empty();
  CHECK_MESSAGE(agrees, (agrees ? "" : shrunk(program, expected.listing.steps)));
}

TEST_CASE("random programs agree with the interpreter") {
  uint64_t first = 0, count = 150;
  if (const char* seeds = std::getenv("TILEJIT_FUZZ")) {
    char* colon = nullptr;
    first = std::strtoull(seeds, &colon, 10);
    REQUIRE_MESSAGE(*colon == ':', "TILEJIT_FUZZ takes first:count");
    count = std::strtoull(colon + 1, nullptr, 10);
  }
  for (uint64_t seed = first; seed < first + count; ++seed) check_program(seed);
}

TEST_CASE("programs that NVRTC 13.0 has compiled wrongly") {
  for (const uint64_t seed : {5117, 6509}) check_program(seed);
}

} // namespace
