// Attention of one new token over a paged cache. The tiles of all the sequences are laid end to end
// and cut into equal shares, so blocks finish together however ragged the batch is. A block leaves
// a part for each sequence that it meets, and a second kernel merges those in a fixed order.
#include "softmax.h"

#include <numeric>

namespace tilejit::kernels {
namespace {

/// What a sequence costs besides its tiles.
constexpr int setup_tokens = 32;

/// Every block works the shares out anew, which is quicker than a launch to do it once.
class Shares {
public:
  Shares(const View& lengths, const Tile& capacity, const Tile& count, int batch, int window,
         int tn)
      : lengths_(lengths), capacity_(capacity), window_(window), tn_(tn), numbers_(arange(batch)),
        costs_(where(numbers_ < lengths.shape(0), tiles(length(numbers_)) + setup(), 0)),
        each_(maximum(cdiv(sum(costs_), count), 2 * setup())) {}

  Tile length(const Tile& b) const {
    return astype(clamp(gather(lengths_, {b}), 0, capacity_), i32);
  }
  Tile first_token(const Tile& length) const {
    return window_ ? maximum(length - window_, 0) : Tile(0);
  }

  Range sequences_of(const Tile& share) const {
    const Tile ends = cumsum(costs_, 0);
    return range(sum(astype(ends <= share * each_, i32)),
                 sum(astype(costs_ > 0 && ends - costs_ < (share + 1) * each_, i32)));
  }
  Range tiles_of(const Tile& share, const Tile& b) const {
    const Tile tokens = length(b), first = first_token(tokens) / tn_,
               from = share * each_ - start(b);
    return range(first + maximum(from, 0), first + minimum(from + each_, tiles(tokens)));
  }
  /// Share s leaves its part of sequence b at s + b. These are the first and the end of b's parts.
  std::pair<Tile, Tile> parts_of(const Tile& b) const {
    return {start(b) / each_ + b, cdiv(start(b) + tiles(length(b)), each_) + b};
  }

private:
  int setup() const { return std::max(setup_tokens / tn_, 1); }
  Tile tiles(const Tile& length) const { return cdiv(length, tn_) - first_token(length) / tn_; }
  Tile start(const Tile& b) const { return sum(where(numbers_ < b, costs_, 0)); }

  View lengths_;
  Tile capacity_;
  int window_, tn_;
  Tile numbers_, costs_, each_;
};

/// Tile j of a sequence, in a cache of (pages, heads, tokens a page, size).
struct CacheTile {
  Tile page, offset, is_seen;
  bool is_gathered;

  CacheTile(const View& table, const Tile& b, const Tile& j, const Tile& first, const Tile& length,
            int page_size, int tn)
      : is_gathered(page_size % tn != 0) {
    // What lies past a sequence's end may be NaN, which a weight of 0 would not hide. So the last
    // tile moves back to end with the sequence, and what then sticks out of the page loads as 0.
    const Tile start = j * tn, back = maximum(start + tn - length, 0);
    is_seen = arange(tn) >= maximum(first - start, 0) + back;
    const Tile token = is_gathered ? start - back + expand_dims(arange(tn), 1) : start;
    page = gather(table, {b, token / page_size});
    offset = is_gathered ? where(token >= start, token % page_size, -1) : start % page_size - back;
  }

  /// `shape` is (heads, tn, columns).
  Tile read(const View& cache, const Tile& head, int column, const Shape& shape) const {
    if (!is_gathered) return load_at(cache, {page, head, offset, column}, shape);
    return gather(cache, {page, head + reshape(arange(shape[0]), {-1, 1, 1}), offset,
                          column + arange(shape[2])});
  }
};

/// q and `parts` are (batch or parts, key heads, group, size). A block takes `th` key heads, and
/// `tg` queries of each. A latent cache has `rest` columns that are key but not value.
void decode(View q, View keys, View values, View table, View lengths, View parts, View totals,
            Scalar<float> inner, Scalar<float> outer, int window, bool has_cap, bool is_latent,
            int batch, int page_size, int th, int tg, int tn, int size, int rest) {
  const Tile g = bid(0), h = bid(1), share = bid(2);
  const Shares shares(lengths, table.shape(1) * page_size, num_blocks(2), batch, window, tn);
  for (const Tile b : shares.sequences_of(share)) {
    const Tile length = shares.length(b), first = shares.first_token(length);
    Tile queries = load(q, {b, h, g, 0}, {th, tg, size}), rest_of_queries, unit = 1;
    if (rest) rest_of_queries = load_at(q, {b, h, g * tg, size}, {th, tg, rest});
    if (size_of(keys.dtype()) == 1 && q.dtype() != f16) {
      // fp8 widens to f16 in one instruction, so the queries are brought into that type's range.
      unit = maximum(astype(max(abs(queries), -1, {.keepdims = true}), f32), 1e-20);
      queries = astype(queries * (1 / unit), f16);
    }

    RunningSoftmax softmax({th, tg, 1});
    Tile acc = zeros({th, tg, size}, f32);
    for (const Tile j : shares.tiles_of(share, b)) {
      const CacheTile tile(table, b, j, first, length, page_size, tn);
      const auto read = [&](const View& cache, int column, int width) {
        return astype(tile.read(cache, h * th, column, {th, tn, width}), queries.dtype());
      };
      const Tile k = read(keys, 0, size);
      Tile scores = mma(queries, tilejit::transpose(k));
      if (rest) scores = mma(rest_of_queries, tilejit::transpose(read(keys, size, rest)), scores);
      if (has_cap) scores = tanh(scores * (inner * unit), fast);
      const Tile weights =
          softmax.take(where(tile.is_seen, scores, minus_infinity), has_cap ? outer : outer * unit);
      acc = mma(astype(weights, k.dtype()), is_latent ? k : read(values, 0, size),
                acc * softmax.decay);
    }
    store(parts, {share + b, h, g, 0}, softmax.normalized(acc));
    store(totals, {share + b, h, g}, reshape(softmax.log2_total(), {th, tg}));
  }
}

/// `parts` is (heads, parts, size), and `totals` (heads, parts).
void merge(View parts, View totals, View table, View lengths, View out, Scalar<int> count,
           Scalar<float> value_scale, int window, int batch, int page_size, int tn, int size,
           int at_once) {
  const Tile head = bid(0), b = bid(1);
  const auto [first, end] =
      Shares(lengths, table.shape(1) * page_size, count, batch, window, tn).parts_of(b);
  RunningSoftmax softmax({1});
  Tile acc = zeros({at_once, size}, f32);
  for (const Tile i : range(cdiv(end - first, at_once))) {
    const Tile weights = softmax.take(
        load(totals.slice(1, first, end), {head, i}, {at_once}, {.padding = minus_infinity}), 1);
    acc = fma(expand_dims(weights, 1),
              load(parts.slice(1, first, end), {head, i, 0}, {at_once, size}), acc * softmax.decay);
  }
  store(out, {b, head, 0}, astype(softmax.normalized(sum(acc, 0)) * value_scale, out.dtype()));
}

struct Tiling {
  int64_t heads, group, tokens, size, rest, blocks_per_sm;
};

Call decode_and_merge(const Checks& check, const Tensor& q, const PagedCache& cache,
                      const Tensor& table, const Tensor& lengths, const Tensor& out,
                      const DecodeOptions& options, bool is_latent, Tiling tile, Location at) {
  static const Kernel first("decode", decode, {.keeps_tile = true}), second("decode_merge", merge);
  const int64_t batch = q.shape(0), heads = q.shape(1), page_size = cache.keys.shape(1),
                key_heads = cache.keys.shape(2), group = heads / key_heads,
                window = checked_window(check, options.window);
  check.halves("q", q);
  check.rank("table", table, 2);
  check.indices("table", table, {batch, table.shape(1)});
  check.indices("lengths", lengths, {batch});
  check.that(page_size > 0, "a page must hold at least one token");
  check.that(batch <= 1 << 16 && table.shape(1) * page_size <= 1 << 30 &&
                 table.size() * page_size <= int64_t{1} << 34,
             "the table may hold 65536 sequences, 2^30 tokens in each, and 2^34 in all");
  check.that(options.shares >= 0 && options.shares <= 1 << 16, "shares must be 0 to 65536");
  ScoreScales scales(check, options.scale, options.soft_cap, q.shape(2));
  (options.soft_cap > 0 ? scales.inner : scales.outer) *= cache.key_scale;

  const int64_t across = cdiv(group, tile.group), down = cdiv(key_heads, tile.heads),
                room =
                    sm_count(q.device()) * tile.blocks_per_sm / std::max<int64_t>(across * down, 1);
  // Blocks with nothing to do would only keep the next kernel's from starting.
  const int64_t most = batch * cdiv(table.shape(1) * page_size + setup_tokens, 2 * setup_tokens),
                shares =
                    options.shares ? options.shares : std::max<int64_t>(std::min(room, most), 1),
                bound = std::max<int64_t>(covering(batch), 32);
  // A small merge is all latency, which splitting it over a cluster would add to.
  const int64_t at_once = shares > 16 * batch ? 64 : 8,
                warps = cdiv(at_once * covering(tile.size), 512);
  const Kernel merger =
      warps > 16 ? second : second.with({.regroup = false, .warps = static_cast<int>(warps)});
  const Temporary parts(q.device(), {shares + batch, key_heads, group, out.shape(2)}, f32, at),
      totals(q.device(), {shares + batch, key_heads, group}, f32, at);
  return Call(first, {across, down, shares, at}, q.reshape({batch, key_heads, group, q.shape(2)}),
              cache.keys.permute({0, 2, 1, 3}), cache.values.permute({0, 2, 1, 3}), table, lengths,
              parts, totals, scales.inner, scales.outer, window, options.soft_cap > 0, is_latent,
              bound, page_size, tile.heads, tile.group, tile.tokens, tile.size, tile.rest)
      .followed_by(Call(merger, {heads, batch, 1, at},
                        parts.reshape({shares + batch, heads, out.shape(2)}).permute({1, 0, 2}),
                        totals.reshape({shares + batch, heads}).permute({1, 0}), table, lengths,
                        out, shares, cache.value_scale, window, bound, page_size, tile.tokens,
                        tile.size, at_once));
}

} // namespace

Call paged_decode(const Tensor& q, const PagedCache& cache, const Tensor& table,
                  const Tensor& lengths, const Tensor& out, const DecodeOptions& options,
                  Location at) {
  const Checks check("paged_decode", at);
  const int64_t size = cdiv(check.head_size("q", q, 3), 16) * 16;
  check.cache(cache, q);
  check.shape("out", out, q.shape());
  const int64_t key_heads = cache.keys.shape(2);
  check.that(key_heads > 0 && q.shape(1) % key_heads == 0,
             "the heads of q must be a multiple of the heads of the cache");

  // Each warp has a head to itself, and so none waits for another.
  const int64_t heads = std::min<int64_t>(covering(key_heads), size > 128 ? 2 : 4);
  const int64_t tokens = size_of(cache.keys.dtype()) == 1 && size <= 128 ? 32 : 16;
  return decode_and_merge(check, q, cache, table, lengths, out, options, false,
                          {heads, 16, tokens, size, 0, 8 / heads}, at);
}

Call latent_decode(const Tensor& q, const Tensor& cache, const Tensor& table, const Tensor& lengths,
                   const Tensor& out, const DecodeOptions& options, Location at) {
  const Checks check("latent_decode", at);
  check.rank("q", q, 3);
  check.rank("cache", cache, 3);
  check.rank("out", out, 3);
  check.shape("cache", cache, {cache.shape(0), cache.shape(1), q.shape(2)});
  check.dtype("cache", cache, q.dtype());
  check.shape("out", out, {q.shape(0), q.shape(1), out.shape(2)});
  const int64_t size = cdiv(out.shape(2), 16) * 16,
                rest = cdiv(std::max<int64_t>(q.shape(2) - size, 0), 16) * 16;
  check.that(size > 0 && size <= 512 && out.shape(2) <= q.shape(2) && rest <= 128,
             "a value must have 1 to 512 elements, and a key 0 to 128 more");

  return Call::by_target(q.device(), [=](const std::string& arch) {
    const bool is_wide = arch == "sm_90a" && q.shape(1) > 32;
    const int64_t most_tokens = is_wide ? 64 : 32, page_size = cache.shape(1),
                  tokens = page_size % 16 ? 16 : std::gcd(page_size, most_tokens);
    const Tensor rows = cache.reshape({cache.shape(0), page_size, 1, cache.shape(2)});
    return decode_and_merge(check, q, {rows, rows}, table, lengths, out, options, true,
                            {1, is_wide ? 64 : 16, tokens, size, rest, is_wide ? 1 : 2}, at);
  });
}

} // namespace tilejit::kernels
