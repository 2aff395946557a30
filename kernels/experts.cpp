// A mixture-of-experts layer. The tokens' rows are sorted by expert into whole tiles, so that both
// products are plain ones, each tile with its own weights. Nothing waits for the host.
#include "checks.h"

namespace tilejit::kernels {
namespace {

void choose(View scores, View chosen, View weights, int width, int top, bool renormalize) {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  const Tile row = maximum(astype(load(scores, {bid(0), 0}, {width}), f32), lowest);
  const Ranked best = topk(row, top, 0);
  const Tile powers = exp(best.values - max(row));
  store(chosen, {bid(0), 0}, astype(best.indices, chosen.dtype()));
  store(weights, {bid(0), 0},
        astype(powers / sum(renormalize ? powers : exp(row - max(row))), weights.dtype()));
}

/// A counting sort, with a block for each expert and a last one for choices that are none. `owners`
/// gets each tile's expert, `sources` each row's token, and `places` each choice's row; -1 stands
/// for none. No empty tile lies between the others, so those of one expert run at the same time.
void sort_choices(View chosen, View owners, View sources, View places, int tm, int tokens, int top,
                  int bins) {
  const Tile expert = bid(0), none = num_blocks(0) - 1, steps = num_tiles(chosen, 0, tokens);
  const auto read = [&](const Tile& i) {
    const Tile numbers = load(chosen, {i, 0}, {tokens, top}, {.padding = -1});
    return reshape(astype(where(numbers >= 0 && numbers < none, numbers, none), i32), {-1});
  };
  Tile first = 0, count = 0;
  for (const Tile lowest : range(0, expert + 1, bins)) {
    Tile counts = zeros({bins}, i32);
    for (const Tile i : range(steps)) counts += histogram(read(i) - lowest, bins);
    first += sum(where(lowest + arange(bins) < expert, cdiv(counts, tm), 0));
    count += sum(where(lowest + arange(bins) == expert, counts, 0));
  }
  const View tiles =
      owners.slice(0, first, where(expert < none, first + cdiv(count, tm), owners.shape(0)));
  for (const Tile i : range(num_tiles(tiles, 0, 128)))
    store(tiles, {i}, full({128}, where(expert < none, expert, -1), i32));

  Tile next = first * tm;
  for (const Tile i : range(steps)) {
    const Tile is_own = read(i) == expert, marks = astype(is_own, i32),
               choices = i * tokens * top + arange(tokens * top),
               rows = where(expert < none, next + cumsum(marks, 0) - 1, -1);
    scatter(places, {choices}, rows, {.mask = is_own});
    scatter(sources, {rows}, choices / top, {.mask = is_own});
    next += sum(marks);
  }
  store(sources.slice(0, next, cdiv(next, tm) * tm), {0}, full({tm}, -1, i32));
}

/// out = x·wᵀ, or if `is_gated` swiglu(y·gateᵀ, y·wᵀ), where y has the rows `sources` of x.
void multiply_rows(View x, View gate, View w, View owners, View sources, View out, bool is_gated,
                   int tm, int tn, int tk) {
  const Tile j = bid(0), i = bid(1), expert = load(owners, {i}, {});
  return_if(expert < 0);
  const Tile tokens = expand_dims(load(sources, {i}, {tm}), 1);
  Tile acc = zeros({tm, tn}, f32), gates = acc;
  for (const Tile k : range(num_tiles(x, 1, tk))) {
    const Tile rows =
        is_gated ? gather(x, {tokens, k * tk + arange(tk)}) : load(x, {i, k}, {tm, tk});
    if (is_gated)
      gates = mma(rows, tilejit::transpose(load(gate, {expert, j, k}, {tn, tk})), gates);
    acc = mma(rows, tilejit::transpose(load(w, {expert, j, k}, {tn, tk})), acc);
  }
  store(out, {i, j}, astype(is_gated ? silu(gates) * acc : acc, out.dtype()));
}

void collect(View sorted, View places, View weights, View out, int top, int width) {
  Tile total = zeros({width}, f32);
  for (int choice = 0; choice < top; ++choice) {
    const Tile place = load(places, {bid(1) * top + choice}, {}),
               weight = where(place < 0, 0, astype(load(weights, {bid(1), choice}, {}), f32));
    total = fma(astype(load(sorted, {place, bid(0)}, {width}), f32), weight, total);
  }
  store(out, {bid(1), bid(0)}, astype(total, out.dtype()));
}

/// A tile's rows. If tokens choose evenly, nearly every expert's fit the fewest tiles of this size.
int64_t rows_for(int64_t choices, int64_t experts, int64_t most) {
  const double mean = static_cast<double>(choices) / static_cast<double>(experts);
  const auto many = std::max<int64_t>(std::llround(mean + 2 * std::sqrt(mean)), 1);
  return many > 4 * most ? most : cdiv(cdiv(many, cdiv(many, most)), 8) * 8;
}

Call routed(const Checks& check, const Tensor& scores, const Tensor& chosen, const Tensor& weights,
            RoutingOptions options, Location at) {
  static const Kernel kernel("route", choose);
  const int64_t width = check.row_width("scores", scores);
  check.floats("scores", scores);
  check.rank("chosen", chosen, 2);
  const int64_t top = chosen.shape(1);
  check.that(top >= 1 && top <= std::min<int64_t>(scores.shape(1), 64),
             "a token must choose 1 to 64 experts, and no more than there are");
  check.indices("chosen", chosen, {scores.shape(0), top});
  check.shape("weights", weights, chosen.shape());
  check.floats("weights", weights);
  return Call(kernel, {scores.shape(0), 1, 1, at}, scores, chosen, weights, width, top,
              options.renormalize);
}

Call applied(const Checks& check, const Tensor& x, const Experts& experts, const Tensor& chosen,
             const Tensor& weights, const Tensor& out, Location at) {
  static const Kernel sorter("experts_sort", sort_choices),
      product("experts_product", multiply_rows, {.fast_math = true}),
      collector("experts_collect", collect);
  const Tensor gate = experts.gate, up = experts.up, down = experts.down;
  check.rank("x", x, 2);
  check.rank("gate", gate, 3);
  check.rank("chosen", chosen, 2);
  const int64_t tokens = x.shape(0), hidden = x.shape(1), count = gate.shape(0),
                inner = gate.shape(1), top = chosen.shape(1), choices = tokens * top;
  check.halves("x", x);
  check.shape("gate", gate, {count, inner, hidden});
  check.shape("up", up, gate.shape());
  check.shape("down", down, {count, hidden, inner});
  check.dtype("gate", gate, x.dtype());
  check.dtype("up", up, x.dtype());
  check.dtype("down", down, x.dtype());
  check.indices("chosen", chosen, {tokens, top});
  check.shape("weights", weights, chosen.shape());
  check.shape("out", out, x.shape());
  check.that(count >= 1 && count <= 1 << 16, "there must be 1 to 65536 experts");
  check.that(top >= 1 && top <= 64, "a token must choose 1 to 64 experts");
  check.that(choices <= 1 << 30, "there may be at most 2^30 choices");

  return Call::by_target(x.device(), [=](const std::string& arch) {
    const bool is_hopper = arch == "sm_90a";
    const int64_t tm = rows_for(choices, count, is_hopper ? 160 : 64),
                  tk = is_hopper && tm <= 32 ? 128 : 64, tn = is_hopper && tm > 64 ? 128 : 64,
                  tiles = choices / tm + count + 1,
                  width = std::min<int64_t>(covering(hidden), 1024),
                  at_once = (choices > 1024 ? 8192 : 1024) / covering(top);
    const Device device = x.device();
    const Temporary owners(device, {tiles}, i32, at), sources(device, {tiles * tm}, i32, at),
        places(device, {choices}, i32, at), middle(device, {tiles * tm, inner}, x.dtype(), at),
        results(device, {tiles * tm, hidden}, x.dtype(), at);
    return Call(product, {cdiv(inner, tn), tiles, 1, at}, x, gate, up, owners, sources, middle,
                true, tm, tn, tk)
        .preceded_by(Call(sorter.with({.warps = choices > 1024 ? 32 : 0}), {count + 1, 1, 1, at},
                          chosen, owners, sources, places, tm, at_once, top,
                          std::min<int64_t>(covering(count), 1024)))
        .followed_by(Call(product, {cdiv(hidden, 2 * tn), tiles, 1, at}, middle, down, down, owners,
                          sources, results, false, tm, 2 * tn, tk))
        .followed_by(Call(collector, {cdiv(hidden, width), tokens, 1, at}, results, places, weights,
                          out, top, width));
  });
}

} // namespace

Call route(const Tensor& scores, const Tensor& chosen, const Tensor& weights,
           RoutingOptions options, Location at) {
  return routed({"route", at}, scores, chosen, weights, options, at);
}

Call apply_experts(const Tensor& x, const Experts& experts, const Tensor& chosen,
                   const Tensor& weights, const Tensor& out, Location at) {
  return applied({"apply_experts", at}, x, experts, chosen, weights, out, at);
}

Call mixture_of_experts(const Tensor& x, const Experts& experts, const Tensor& scores, int64_t top,
                        const Tensor& out, RoutingOptions options, Location at) {
  const Checks check("mixture_of_experts", at);
  check.rank("x", x, 2);
  check.rank("gate", experts.gate, 3);
  check.shape("scores", scores, {x.shape(0), experts.gate.shape(0)});
  check.that(top >= 1 && top <= 64, "a token must choose 1 to 64 experts");
  const Temporary chosen(x.device(), {x.shape(0), top}, i32, at),
      weights(x.device(), {x.shape(0), top}, f32, at);
  return applied(check, x, experts, chosen, weights, out, at)
      .preceded_by(routed(check, scores, chosen, weights, options, at));
}

} // namespace tilejit::kernels
