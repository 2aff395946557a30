#include "kernels.h"

#include <bit>
#include <cmath>

namespace llama {
namespace {

using std::int64_t;
using tj::bid;
using tj::Tile;
using tj::View;

/// Weights are read once a token, so the caches had better keep the rest.
constexpr tj::Eviction once = tj::Eviction::first;

Tile wide(const Tile& x) { return tj::astype(x, tj::f32); }

/// The products of whole rows of weights with the one row of x. The caller has loaded the weights
/// first, so in a graph they stream in while the kernel before is still making x.
Tile times_row(const Tile& weights, View x, View gains, const Tile& epsilon, bool normalises) {
  const int64_t depth = weights.shape().back();
  const Tile gain = normalises ? tj::load(gains, {0}, {depth}) : Tile(1);
  const Tile row = wide(tj::load(x, {0, 0}, {depth}));
  const Tile sums = tj::sum(wide(weights) * (row * gain), -1);
  return normalises ? sums * tj::rsqrt(tj::sum(row * row) / depth + epsilon) : sums;
}

void multiply(View x, View w, View gains, View addend, View out, tj::Scalar<float> epsilon,
              bool normalises, bool adds, int count, int tm, int tn, int tk) {
  const Tile i = bid(0), j = bid(1);
  tj::Tiles parts(count, tj::zeros({tm, tn}, tj::f32));
  const auto load_addend = [&] {
    if (!adds) return Tile();
    return addend.rank() == 1 ? tj::load(addend, {j}, {tn}) : tj::load(addend, {i, j}, {tm, tn});
  };
  Tile more;
  if (tm == 1) {
    const Tile weights = tj::load(w, {0, j, 0}, {count, tn, tk}, {.eviction = once});
    more = load_addend();
    const Tile all = times_row(weights, x, gains, epsilon, normalises);
    for (int part = 0; part < count; ++part) parts[part] = tj::extract(all, {part, 0}, {1, tn});
  } else {
    for (const Tile k : tj::range(tj::num_tiles(x, 1, tk))) {
      const Tile rows = tj::load(x, {i, k}, {tm, tk});
      for (int part = 0; part < count; ++part)
        parts[part] =
            tj::mma(rows, tj::transpose(tj::load(w, {part, j, k}, {tn, tk})), parts[part]);
    }
    more = load_addend();
  }
  Tile y = count == 2 ? tj::silu(parts[0]) * parts[1] : parts[0];
  if (adds) y += more;
  tj::store(out, {i, j}, tj::astype(y, out.dtype()));
}

/// A block makes `tn` of the pairs that RoPE turns, of one head. The last axis of a head has been
/// split in two, (2, size / 2), so that a pair lies along the first.
void project_one_token(View x, View w, View gains, View bias, View angles, View positions,
                       View slots, View q, View keys, View values, tj::Scalar<float> epsilon,
                       bool has_bias, int tn, int depth) {
  const Tile j = bid(0), head = bid(1);
  const Tile weights = tj::load(w, {head, 0, j, 0}, {2, tn, depth}, {.eviction = once}),
             slot = tj::load(slots, {0}, {});
  const Tile turn = tj::load(angles, {tj::load(positions, {0}, {}), 0, j}, {2, tn});
  Tile y = times_row(weights, x, gains, epsilon, true);
  if (has_bias) y += tj::load(bias, {head, 0, j}, {2, tn});

  const auto half = [&](const Tile& both, int which) {
    return tj::extract(both, {which, 0}, {1, tn});
  };
  const Tile a = half(y, 0), b = half(y, 1), cos = half(turn, 0), sin = half(turn, 1);
  const Tile turned = tj::astype(tj::cat(a * cos - b * sin, b * cos + a * sin, 0), q.dtype());
  // The head lies inside just one of the three, and nothing is stored outside a tensor.
  const Tile key_head = head - q.shape(0);
  tj::store(q, {head, 0, j}, turned);
  tj::store(keys, {slot, key_head, 0, j}, turned);
  tj::store(values, {slot, key_head - keys.shape(1), 0, j}, tj::astype(y, q.dtype()));
}

/// The ready attention kernels take 16-bit floats. This one is for checking a model in f32.
void attend_plainly(View q, View keys, View values, View table, View lengths, View out, int page,
                    int size) {
  const Tile token = bid(0), head = bid(1), key_head = head / (q.shape(1) / keys.shape(2));
  const Tile query = tj::load(q, {token, head, 0}, {size}) / std::sqrt(size),
             length = tj::load(lengths, {token}, {});
  Tile top = -INFINITY, total = 0.0F, sums = tj::zeros({size}, tj::f32);
  for (const Tile j : tj::range(tj::cdiv(length, page))) {
    const Tile number = tj::load(table, {tj::minimum(token, table.shape(0) - 1), j}, {});
    const auto read = [&](const View& cache) {
      return tj::load(cache, {number, key_head, 0, 0}, {page, size}, {.order = {0, 2, 1, 3}});
    };
    const Tile scores =
        tj::where(j * page + tj::arange(page) < length, tj::sum(read(keys) * query, 1), -INFINITY);
    const Tile new_top = tj::maximum(top, tj::max(scores)), decay = tj::exp(top - new_top),
               weights = tj::exp(scores - new_top);
    top = new_top;
    total = total * decay + tj::sum(weights);
    sums = sums * decay + tj::sum(read(values) * tj::expand_dims(weights, 1), 0);
  }
  tj::store(out, {token, head, 0}, sums / total);
}

/// The rows of each matrix that a block holds at once, so that all its loads are in flight
/// together.
int64_t rows_to_hold(int64_t matrices, int64_t depth) {
  constexpr std::uint64_t elements = 16384;
  return static_cast<int64_t>(
      std::bit_floor(std::clamp<std::uint64_t>(elements / (matrices * depth), 1, 32)));
}

} // namespace

Call linear(const Tensor& x, const Linear& layer, const Tensor& out, bool accumulates) {
  static const tj::Kernel kernel("linear", multiply, {.fast_math = true});
  const Tensor& w = layer.weights;
  const auto product = [&](const Tensor& input, bool normalises, int64_t tm, int64_t tn,
                           int64_t tk) {
    return Call(kernel, {tj::cdiv(x.shape(0), tm), tj::cdiv(w.shape(1), tn)}, input, w,
                layer.gains.value_or(w), accumulates ? out : layer.bias.value_or(w), out,
                layer.epsilon, normalises, accumulates || layer.bias, w.shape(0), tm, tn, tk);
  };
  if (x.shape(0) == 1)
    return product(x, layer.gains.has_value(), 1, rows_to_hold(w.shape(0), w.shape(2)), w.shape(2));
  // Any tile will do here, since the compiler picks its own.
  if (!layer.gains) return product(x, false, 64, 64, 64);
  const tj::Temporary normalised(x.device(), x.shape(), x.dtype());
  return product(normalised, false, 64, 64, 64)
      .preceded_by(tj::kernels::rms_norm(x, *layer.gains, normalised, layer.epsilon));
}

Call project_heads(const Tensor& x, const Linear& layer, const Tensor& angles, const Batch& batch,
                   const tj::kernels::PagedCache& cache, const Tensor& qkv) {
  static const tj::Kernel kernel("project_one_token", project_one_token, {.fast_math = true});
  const int64_t all = qkv.shape(1), key_heads = cache.keys.shape(2), heads = all - 2 * key_heads,
                half = qkv.shape(2) / 2, depth = x.shape(1), tn = rows_to_hold(2, depth);
  const Tensor q = qkv.slice(1, 0, heads);
  if (x.shape(0) > 1)
    return linear(x, layer, qkv.reshape({x.shape(0), -1}))
        .followed_by(tj::kernels::rope_and_cache(q, qkv.slice(1, heads, all - key_heads),
                                                 qkv.slice(1, all - key_heads, all),
                                                 batch.positions, angles, cache, batch.slots));
  return Call(kernel, {tj::cdiv(half, tn), all}, x, layer.weights.reshape({all, 2, half, depth}),
              *layer.gains, layer.bias ? layer.bias->reshape({all, 2, half}) : angles,
              angles.reshape({-1, 2, half}), batch.positions, batch.slots,
              q.reshape({heads, 2, half}), cache.keys.reshape({-1, key_heads, 2, half}),
              cache.values.reshape({-1, key_heads, 2, half}), layer.epsilon, layer.bias.has_value(),
              tn, depth);
}

Call attend(const Tensor& qkv, const Batch& batch, const tj::kernels::PagedCache& cache,
            const Tensor& out) {
  static const tj::Kernel plain("attend_plainly", attend_plainly);
  const int64_t tokens = out.shape(0), heads = out.shape(1), key_heads = cache.keys.shape(2);
  const Tensor q = qkv.slice(1, 0, heads);
  if (out.dtype() == tj::f32)
    return Call(plain, {tokens, heads}, q, cache.keys, cache.values, batch.table, batch.lengths,
                out, cache.keys.shape(1), out.shape(2));
  if (tokens == batch.table.shape(0))
    return tj::kernels::paged_decode(q, cache, batch.table, batch.lengths, out);
  const auto by_head = [&](const Tensor& x, int64_t first, int64_t count) {
    return x.slice(1, first, first + count).reshape({1, tokens, count, -1}).permute({0, 2, 1, 3});
  };
  return tj::kernels::attention(by_head(qkv, 0, heads), by_head(qkv, heads, key_heads),
                                by_head(qkv, heads + key_heads, key_heads), by_head(out, 0, heads),
                                true);
}

} // namespace llama
