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

/// A counting sort, with a block for each expert and a last one for choices that are none. Expert e
/// has the tiles from (choices of earlier experts) / tm + e, which are always enough. `owners` gets
/// each tile's expert, and `places` each choice's row; -1 stands for none.
void sort_choices(View chosen, View owners, View places, int tm, int tokens, int top) {
  const Tile expert = bid(0), none = num_blocks(0) - 1, steps = num_tiles(chosen, 0, tokens);
  const auto read = [&](const Tile& i) {
    const Tile numbers = load(chosen, {i, 0}, {tokens, top}, {.padding = -1});
    return where(numbers >= 0 && numbers < none, numbers, none);
  };
  Tile earlier = zeros({tokens, top}, i32), own = earlier;
  for (const Tile i : range(steps)) {
    earlier += astype(read(i) < expert, i32);
    own += astype(read(i) == expert, i32);
  }
  const Tile before = sum(earlier), count = sum(own), first = before / tm + expert;
  const View tiles = owners.slice(0, first, (before + count) / tm + expert + 1);
  for (const Tile i : range(num_tiles(tiles, 0, 128)))
    store(tiles, {i}, where(expert < none && (i * 128 + arange(128)) * tm < count, expert, -1));

  Tile next = first * tm;
  for (const Tile i : range(steps)) {
    const Tile is_own = reshape(read(i) == expert, {-1}), marks = astype(is_own, i32);
    scatter(places, {i * tokens * top + arange(tokens * top)},
            where(expert < none, next + cumsum(marks, 0) - 1, -1), {.mask = is_own});
    next += sum(marks);
  }
}

void spread(View x, View places, View sorted, int top, int width) {
  scatter(sorted, {expand_dims(load(places, {bid(1)}, {top}), 1), bid(0) * width + arange(width)},
          load(x, {bid(1), bid(0)}, {1, width}));
}

/// out = x·wᵀ, or if `is_gated` swiglu(x·gateᵀ, x·wᵀ).
void multiply_rows(View x, View gate, View w, View owners, View out, bool is_gated, int tm, int tn,
                   int tk) {
  const Tile j = bid(0), i = bid(1), expert = load(owners, {i}, {});
  return_if(expert < 0);
  Tile acc = zeros({tm, tn}, f32), gates = acc;
  for (const Tile k : range(num_tiles(x, 1, tk))) {
    const Tile rows = load(x, {i, k}, {tm, tk});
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
  return many > 4 * most ? most : cdiv(cdiv(many, cdiv(many, most)), 16) * 16;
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
  static const Kernel sorter("experts_sort", sort_choices), spreader("experts_spread", spread),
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
    const int64_t tm = rows_for(choices, count, is_hopper ? 160 : 64), tk = 64,
                  tn = is_hopper && tm > 64 ? 128 : 64, tiles = choices / tm + count + 1,
                  width = std::min<int64_t>(covering(hidden), 1024),
                  at_once = (choices > 1024 ? 8192 : 1024) / covering(top);
    const Device device = x.device();
    const Temporary owners(device, {tiles}, i32, at), places(device, {choices}, i32, at),
        sorted(device, {tiles * tm, hidden}, x.dtype(), at),
        middle(device, {tiles * tm, inner}, x.dtype(), at);
    const Grid by_token(cdiv(hidden, width), tokens, 1, at);
    return Call(product, {cdiv(inner, tn), tiles, 1, at}, sorted, gate, up, owners, middle, true,
                tm, tn, tk)
        .preceded_by(Call(spreader, by_token, x, places, sorted, top, width))
        .preceded_by(Call(sorter, {count + 1, 1, 1, at}, chosen, owners, places, tm, at_once, top))
        .followed_by(Call(product, {cdiv(hidden, 2 * tn), tiles, 1, at}, middle, down, down, owners,
                          sorted, false, tm, 2 * tn, tk))
        .followed_by(Call(collector, by_token, sorted, places, weights, out, top, width));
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
