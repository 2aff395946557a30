#include "fuzz/generators/program.h"

#include "fuzz/generators/body.h"

#include <fmt/ranges.h>

namespace fuzz {
namespace {

using tj::Tensor;
using tj::View;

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
    std::vector<double> values(outer * width);
    for (double& value : values) value = is_small ? dice.below(4) : (dice.below(2000) - 600) / 16.0;
    whole = Tensor::from_host(on, values, {outer, width}, dtype);
    view = whole.slice(1, start, start + inner * step, step);
    if (dice.one_in(10)) view = view.slice(0, outer - 1, -1, -1);
    if (transposed) view = view.permute({1, 0});
  }

  Tensor whole, view;
};

} // namespace

Program::Program(uint64_t seed) : seed(seed) {
  Dice dice(~seed);
  // Tiny tiles on a large grid get packed, and large tiles on a small grid get split.
  const int kind = dice.below(8), bits = kind == 0   ? dice.below(5)
                                         : kind == 1 ? 13 + dice.below(3)
                                                     : 4 + dice.below(10);
  const int row_bits = seed % 3 == 0 ? (bits + dice.below(2)) / 2 : dice.below(bits + 1);
  rows = int64_t{1} << row_bits;
  columns = int64_t{1} << (bits - row_bits);
  // From dice of their own, and not for odd seeds, so that those that tests name stay as they are.
  if (Dice shorter(seed * 7); seed % 2 == 0)
    for (int64_t* extent : {&rows, &columns})
      if (const int64_t unit = int64_t{1} << shorter.below(5);
          *extent > 2 * unit && !shorter.one_in(8))
        *extent -= unit * (1 + shorter.below(*extent / 2 / unit - 1));
  grid_rows = kind == 0 ? 100 + dice.below(30) : 1 + dice.below(kind == 1 ? 2 : 4);
  grid_columns =
      kind == 0 ? 21 + dice.below(9) : 1 + dice.below(columns <= 8 && bits < 11 ? 20 : 2);
  options = {.regroup = !dice.one_in(6),
             .hints = !dice.one_in(12),
             .warps = bits < 13 ? dice.pick({0, 0, 0, 0, 1, 4, 8}) : 0,
             .max_sm = dice.pick({0, 0, 0, 80, 75})};
}

Trial general_trial(const Program& program, tj::Device on, std::vector<int>* steps) {
  const tj::KernelOptions& options = program.options;
  std::string notes = fmt::format(
      "// grid {} x {}, scalar 1, regroup {}, hints {}, warps {}, max_sm {}\n", program.grid_rows,
      program.grid_columns, options.regroup, options.hints, options.warps, options.max_sm);
  Dice dice(program.seed * 31);
  const tj::DType factors = dice.dtype();
  std::vector<Embedded> t;
  for (const char* name : {"in0", "in1", "in2", "scratch", "out0", "out1"}) {
    const bool is_factor = t.size() == 1 || t.size() == 2;
    const Embedded& made =
        t.emplace_back(on, dice, program, is_factor ? factors : dice.dtype(), is_factor);
    notes +=
        fmt::format("// {}: {} {}, strides {}, {} bytes in\n", name, tj::name_of(made.view.dtype()),
                    made.view.shape(), made.view.strides(),
                    static_cast<char*>(made.view.data()) - static_cast<char*>(made.whole.data()));
  }
  const Tensor counts = Tensor::zeros(on, {60}, tj::i32);
  const auto listing = std::make_shared<std::string>();
  const std::vector<Trial::Output> outputs = {
      {"scratch", t[3].whole}, {"out0", t[4].whole}, {"out1", t[5].whole}, {"counts", counts}};
  const auto trace = [=](const Views& views, const std::string& heading) {
    const Listing traced = trace_body(program, views);
    *listing = notes + heading + traced.text;
    if (steps) *steps = traced.steps;
  };
  const auto trial = [&](auto body, const auto&... arguments) {
    return Trial{tj::Call(tj::Kernel("random", body, options),
                          {program.grid_rows, program.grid_columns}, arguments...),
                 outputs, listing};
  };
  if (!program.uses_library() || dice.one_in(2))
    return trial(
        [=](View a, View b, View c, View scratch, View counts, View x, View y,
            tj::Scalar<int> scalar) {
          trace({{a, b, c}, scratch, counts, {x, y}, scalar}, "");
        },
        t[0].view, t[1].view, t[2].view, t[3].view, counts, t[4].view, t[5].view, 1);

  // Some blocks ask for a tensor that is outside the list.
  return trial(
      [=](std::optional<View> a, tj::Views factors, tj::Views scratches, View counts, View x,
          View y, tj::Scalar<int> scalar, float step) {
        const View b = factors[scalar - 1], c = factors[(tj::bid(0) + 1) % 3];
        trace({{a ? *a : b, b, c}, scratches[scalar - 1], counts, {x, y}, scalar, step},
              fmt::format("// from lists: scratch, in1 = {{in1, in2}}[scalar - 1], "
                          "in2 = {{in1, in2}}[(bid(0) + 1) % 3]{}\n",
                          a ? "" : ", in0 = in1"));
      },
      dice.one_in(4) ? std::nullopt : std::optional(t[0].view),
      tj::TensorList({t[1].view, t[2].view}), tj::TensorList({t[3].view}), counts, t[4].view,
      t[5].view, 1, 0.375);
}

} // namespace fuzz
